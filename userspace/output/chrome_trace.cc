#include "output/chrome_trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>
#include <vector>

#include "analysis/describe.h"
#include "output/folded.h"
#include "output/json_writer.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

constexpr std::string_view kStepPrefix = "ProfilerStep#";
// Linux's PID_MAX_LIMIT: no real thread has an id from here on.
constexpr uint32_t kFirstMadeUpTid = 1U << 22;
constexpr uint32_t kNoStream = UINT32_MAX;
constexpr uint64_t kFirstGraphFlow = uint64_t{1} << 48;
constexpr std::string_view kFlowStart = R"("ph": "s")";
constexpr std::string_view kFlowFinish = R"("ph": "f", "bp": "e")";

std::string_view CategoryOf(OpKind kind, std::string_view name) {
  if (IsGpuCall(kind)) return name.starts_with("cuda") ? "cuda_runtime" : "cuda_driver";
  return kind == OpKind::kLabel ? "user_annotation" : "cpu_op";
}

std::string Quote(std::string_view text) {
  JsonWriter json;
  json.Value(text);
  return json.Take();
}

// Exact, which a double is not after some hours.
std::string Microseconds(Nanos time) {
  return fmt::format("{}{}.{:03}", time < 0 ? "-" : "", std::abs(time / kMicrosecond),
                     std::abs(time % kMicrosecond));
}

// Kineto names a dtype by its C++ type.
std::string InputType(const Argument& argument) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kCppTypes = {{
      {"uint8", "unsigned char"},
      {"int8", "signed char"},
      {"int16", "short int"},
      {"int32", "int"},
      {"int64", "long int"},
      {"float16", "c10::Half"},
      {"float32", "float"},
      {"float64", "double"},
      {"complex64", "c10::complex<float>"},
      {"complex128", "c10::complex<double>"},
      {"bfloat16", "c10::BFloat16"},
      {"qint8", "c10::qint8"},
      {"quint8", "c10::quint8"},
  }};
  if (argument.kind == ArgumentKind::kUnreadable) return "?";
  std::string dtype = DtypeOf(argument);
  for (const auto& [name, cpp_type] : kCppTypes) {
    if (dtype == name) return std::string(cpp_type);
  }
  return dtype;
}

std::string InputMembers(const Inputs& inputs) {
  Shapes shapes = ShapesOf(inputs);
  for (auto& shape : shapes) {
    if (!shape) shape.emplace();  // Readers expect a list. The type says that it is not known.
  }
  std::vector<std::string> types;
  types.reserve(inputs.arguments.size());
  for (const Argument& argument : inputs.arguments) types.push_back(Quote(InputType(argument)));
  return fmt::format(R"(, "Input Dims": {}, "Input type": [{}])", FormatShapes(shapes),
                     fmt::join(types, ", "));
}

bool Straddles(const StepList& steps, const Slice& slice) {
  const Step* first = StepAt(steps, slice.begin);
  const Step* last = StepAt(steps, slice.end);
  return (first != nullptr && first->begin < slice.begin && slice.begin < first->end &&
          first->end < slice.end) ||
         (last != nullptr && slice.begin < last->begin && last->begin < slice.end &&
          slice.end < last->end);
}

// Readers add `ts` and `dur` as doubles, and drop a slice that then seems to overlap another. So a
// step's end is moved a nanosecond off its last call's end and off the next step's start.
StepList SetApart(StepList steps, StepSource source) {
  const bool marker_ends_step = source == StepSource::kNamed || source == StepSource::kOptimizer;
  for (size_t i = 0; i < steps.size(); ++i) {
    const bool meets_next = i + 1 < steps.size() && steps[i + 1].begin == steps[i].end;
    if (meets_next && marker_ends_step) steps[i + 1].begin = SaturatingAdd<Nanos>(steps[i].end, 2);
    const Nanos shift = meets_next && !marker_ends_step ? -1 : 1;
    steps[i].end = std::max(steps[i].begin, SaturatingAdd(steps[i].end, shift));
  }
  return steps;
}

class MemoryEvents final : public TensorObserver {
 public:
  explicit MemoryEvents(ChromeTrace& trace) : trace_(trace) {}
  void OnMoment(const ProcessStart& process, const Moment& moment) override {
    trace_.Add(process, moment);
  }

 private:
  ChromeTrace& trace_;
};

}  // namespace

ChromeTrace::ChromeTrace(const Survey& survey, const Timeline& timeline, TracePart part,
                         ByteStream& out)
    : survey_(survey), timeline_(timeline), part_(part), out_(out) {
  // Holistic Trace Analysis finds the rank by a pattern that needs the space after the colon.
  out_.Write(fmt::format(R"({{
"schemaVersion": 1,
"deviceProperties": [],
"distributedInfo": {{"rank": {}, "world_size": {}}},
"displayTimeUnit": "ms",
"baseTimeNanoseconds": {},
"traceEvents": [)",
                         part.rank, part.world_size, survey.coverage.info.wall_clock));
}

void ChromeTrace::Add(const TimelineCall& entry) {
  const OpEnter& enter = entry.call.enter;
  const Slice& slice = entry.slice;
  const std::string& name = timeline_.definitions().TextOf(enter.name);
  AddSlice(CategoryOf(enter.kind, name), QuotedName(enter.name), TrackOf(slice.thread), slice.begin,
           slice.end, ArgumentsOf(entry));
  if (entry.forward) AddFlow(*entry.forward, slice);

  last_number_ = std::max({last_number_, slice.number, entry.owner});
  Process& process = processes_[slice.thread.process];
  process.marks_own_steps |= name.starts_with(kStepPrefix);
  Thread& thread = process.threads[slice.thread.tid];
  ++thread.calls;
  thread.straddles_steps |= Straddles(StepsOf(survey_.steps, slice.thread.process), slice);
}

void ChromeTrace::Add(const TimelineWork& entry) {
  constexpr std::array kWorkCategories = {"kernel", "gpu_memcpy", "gpu_memset", "cuda_sync"};
  const GpuWork& work = entry.work;
  // The host's waits have no stream, and show as its calls.
  if (work.kind > WorkKind::kSync || work.stream == kNoStream) return;
  const uint64_t id = FlowIdOf(work.process, work.correlation);
  std::string members =
      fmt::format(R"("correlation": {}, "device": {}, "context": {}, "stream": {})", id,
                  work.device, work.context, work.stream);
  if (entry.owner != 0) members += fmt::format(R"(, "External id": {})", entry.owner);
  if (work.kind == WorkKind::kKernel) {
    members += fmt::format(
        R"(, "grid": [{}], "block": [{}], "registers per thread": {}, "shared memory": {})",
        fmt::join(work.grid, ", "), fmt::join(work.block, ", "), work.registers,
        work.shared_memory);
  } else if (work.kind != WorkKind::kSync) {
    members += fmt::format(
        R"j(, "bytes": {}, "memory bandwidth (GB/s)": {})j", work.bytes,
        static_cast<double>(work.bytes) / static_cast<double>(std::max<Nanos>(work.duration, 1)));
  }
  if (entry.launch != nullptr) members += PlaceOf(entry.launch->context).line_and_module;
  const Track track = TrackOf(work);
  AddSlice(kWorkCategories.at(static_cast<size_t>(work.kind)), QuotedName(work.name), track,
           work.start, work.end(), members);
  if (entry.launch == nullptr) return;
  // A graph's launch starts many kernels, and each needs a flow of its own.
  const uint64_t flow =
      entry.launch->kind == OpKind::kGpuGraphLaunch ? kFirstGraphFlow + graph_flows_++ : id;
  AddFlowEnd(kFlowStart, "ac2g", flow, TrackOf(entry.launch->thread), entry.launch->time);
  AddFlowEnd(kFlowFinish, "ac2g", flow, track, work.start);
}

uint64_t ChromeTrace::FlowIdOf(ProcessId process, uint32_t correlation) {
  return gpu_processes_.try_emplace(process, gpu_processes_.size()).first->second << 32 |
         correlation;
}

ChromeTrace::Track ChromeTrace::TrackOf(const GpuWork& work) {
  constexpr uint32_t kDevicesOfAProcess = 256;
  const auto process = static_cast<uint32_t>(FlowIdOf(work.process, 0) >> 32);
  const Track track{
      work.device + (process > 0 ? kFirstMadeUpTid + process * kDevicesOfAProcess : 0),
      work.stream};
  if (gpu_tracks_.emplace(track.pid, kNoStream).second)
    AddName("process_name", {track.pid, 0},
            fmt::format("GPU {} of PID {}", work.device, timeline_.ProcessOf(work.process).pid));
  if (gpu_tracks_.emplace(track.pid, track.tid).second)
    AddName("thread_name", track, fmt::format("stream {}", work.stream));
  return track;
}

const std::string& ChromeTrace::QuotedName(NameId name) {
  const auto [quoted, is_new] = quoted_names_.try_emplace(name);
  if (is_new) quoted->second = Quote(timeline_.definitions().TextOf(name));
  return quoted->second;
}

void ChromeTrace::Add(const ProcessStart& process, const Moment& moment) {
  if (moment.change == 0) return;
  AddEvent(fmt::format(
      R"("ph": "i", "cat": "cpu_instant_event", "s": "t", "name": "[memory]", "pid": {}, )"
      R"("tid": {}, "ts": {}, "args": {{"Addr": {}, "Bytes": {}, "Total Allocated": {}, )"
      R"("Total Reserved": {}, "Device Type": {}, "Device Id": {}{}}})",
      process.pid, moment.tid, Timestamp(moment.time), moment.address, moment.change, moment.bytes,
      moment.reserved_bytes, moment.device.type,
      moment.device.is_cpu() ? -1 : int{moment.device.index},
      moment.exact ? "" : R"(, "Lower bound": true)"));
}

void ChromeTrace::AddCounters(const DeviceMemory& device) {
  for (const TimelinePoint& point : device.timeline) {
    JsonWriter bytes;
    WriteCategories(bytes, point.bytes);
    AddEvent(fmt::format(
        R"("ph": "C", "name": "tensors on {}", "pid": {}, "tid": 0, "ts": {}, "args": {})",
        NameOf(device.device), device.process.pid, Timestamp(point.moment.time), bytes.Take()));
  }
}

void ChromeTrace::Finish() {
  for (const auto& [id, process] : processes_) {
    const ProcessStart& start = timeline_.ProcessOf(id);
    AddName("process_name", {start.pid, 0}, start.command);
    for (const auto& [tid, thread] : process.threads) {
      const std::string name = timeline_.NameOf({id, tid});
      AddName("thread_name", {start.pid, tid},
              fmt::format("thread {}{}", tid, name.empty() ? "" : " (" + name + ")"));
    }
    AddSteps(id, process);
  }
  out_.Write("\n]\n}\n");
}

void ChromeTrace::AddFlow(const Slice& forward, const Slice& backward) {
  AddFlowEnd(kFlowStart, "fwdbwd", backward.number, TrackOf(forward.thread), forward.begin);
  AddFlowEnd(kFlowFinish, "fwdbwd", backward.number, TrackOf(backward.thread), backward.begin);
}

void ChromeTrace::AddFlowEnd(std::string_view phase, std::string_view kind, uint64_t id,
                             Track track, Nanos time) {
  AddEvent(fmt::format(
      R"({0}, "cat": "{1}", "name": "{1}", "id": {2}, "pid": {3}, "tid": {4}, "ts": {5})", phase,
      kind, id, track.pid, track.tid, Timestamp(time)));
}

void ChromeTrace::AddSteps(ProcessId id, const Process& process) {
  const auto steps = survey_.steps.by_process.find(id);
  if (steps == survey_.steps.by_process.end() || process.marks_own_steps) return;
  const auto busiest =
      std::max_element(process.threads.begin(), process.threads.end(),
                       [](auto& a, auto& b) { return a.second.calls < b.second.calls; });
  Track track = TrackOf({id, busiest->first});
  if (busiest->second.straddles_steps) {  // Viewers drop slices of one thread that do not nest.
    track.tid = kFirstMadeUpTid + track.pid;
    AddName("thread_name", track, "steps");
  }
  StepList shown;
  std::copy_if(steps->second.begin(), steps->second.end(), std::back_inserter(shown),
               [&](const Step& step) { return !part_.cycle || step.cycle == *part_.cycle; });
  for (const Step& step : SetApart(std::move(shown), survey_.steps.summary.source)) {
    AddSlice("user_annotation", fmt::format(R"("{}{}")", kStepPrefix, step.number), track,
             step.begin, step.end, fmt::format(R"("External id": {})", ++last_number_));
  }
}

void ChromeTrace::AddSlice(std::string_view category, std::string_view quoted_name, Track track,
                           Nanos begin, Nanos end, std::string_view arguments) {
  AddEvent(fmt::format(R"("ph": "X", "cat": "{}", "name": {}, "pid": {}, "tid": {}, )"
                       R"("ts": {}, "dur": {}, "args": {{{}}})",
                       category, quoted_name, track.pid, track.tid, Timestamp(begin),
                       Microseconds(end - begin), arguments));
}

void ChromeTrace::AddName(std::string_view what, Track track, std::string_view name) {
  AddEvent(fmt::format(
      R"("ph": "M", "name": "{}", "pid": {}, "tid": {}, "ts": 0, "args": {{"name": {}}})", what,
      track.pid, track.tid, Quote(name)));
}

void ChromeTrace::AddEvent(std::string_view members) {
  out_.Write(std::exchange(has_events_, true) ? ",\n{" : "\n{");
  out_.Write(members);
  out_.Write("}");
}

std::string ChromeTrace::ArgumentsOf(const TimelineCall& entry) {
  const Call& call = entry.call;
  const OpEnter& enter = call.enter;
  std::string members =
      fmt::format(R"("External id": {})", entry.owner != 0 ? entry.owner : entry.slice.number);
  if (enter.correlation)
    members +=
        fmt::format(R"(, "correlation": {})", FlowIdOf(enter.thread.process, *enter.correlation));
  if (enter.inputs != InputsId::kNone) {
    const auto [inputs, is_new] = input_members_.try_emplace(enter.inputs);
    if (is_new) inputs->second = InputMembers(timeline_.definitions().Get(enter.inputs));
    members += inputs->second;
  }
  const auto add_count = [&](std::string_view key, uint64_t count) {
    if (count > 0) members += fmt::format(R"(, "{}": {})", key, count);
  };
  add_count("Allocated bytes", call.total.allocated_bytes);
  add_count("Freed bytes", call.total.freed_bytes);
  add_count("Allocated GPU bytes", call.total.gpu.allocated_bytes);
  add_count("Freed GPU bytes", call.total.gpu.freed_bytes);
  add_count("FLOPs", call.total.flops);
  if (enter.weight != 1) add_count("Stands for calls", enter.weight);
  if (!call.whole) members += R"(, "Partial": true)";
  if (call.ending == Ending::kThrew) members += R"(, "Threw": true)";

  const Place& place = PlaceOf(enter.context);
  members += place.line_and_module;
  // Stacks are most of a trace's bytes, so the ops inside an op do not repeat its stack.
  const bool is_inherited = !entry.callers.empty() &&
                            entry.callers.back().context == enter.context &&
                            entry.callers.back().kind != OpKind::kLabel;
  if (!is_inherited) members += place.stack;
  return members;
}

const ChromeTrace::Place& ChromeTrace::PlaceOf(ContextId context) {
  const auto [entry, is_new] = places_.try_emplace(context);
  Place& place = entry->second;
  if (!is_new) return place;
  const Definitions& definitions = timeline_.definitions();
  const std::vector<SourceLine> stack = DescribeStack(definitions, context);
  if (const SourceLine* line = UserLine(stack)) {
    place.line_and_module = R"(, "User line": )" + Quote(line->Frame());
    std::vector<std::string> frames;
    frames.reserve(stack.size());
    for (const SourceLine& frame : stack) {  // In the form that TensorBoard makes links of.
      frames.push_back(
          ToListedFrame(fmt::format("{}({}): {}", frame.path, frame.line, frame.function)));
    }
    place.stack = R"(, "Call stack": )" + Quote(fmt::to_string(fmt::join(frames, ";")));
  }
  const std::string& module = definitions.TextOf(definitions.Get(context).module);
  if (!module.empty()) place.line_and_module += R"(, "Module": )" + Quote(module);
  return place;
}

ChromeTrace::Track ChromeTrace::TrackOf(ThreadId thread) const {
  return {timeline_.ProcessOf(thread.process).pid, thread.tid};
}

std::string ChromeTrace::Timestamp(Nanos time) const {
  return Microseconds(time - survey_.coverage.info.time);
}

absl::StatusOr<uint64_t> WriteChromeTrace(const Survey& survey, CaptureSource source,
                                          ByteStream& out) {
  uint64_t calls = 0;
  std::optional<ChromeTrace> trace;
  std::optional<Timeline> timeline;
  // A trace has one rank, so that of several ranks goes by the lowest.
  TracePart part;
  if (!survey.ranks.empty())
    part = {std::ranges::min_element(survey.ranks, {}, [](auto& entry) { return entry.second; })
                ->second,
            survey.world_size};
  const auto add = [&](const auto& entry) {
    if (!trace) trace.emplace(survey, *timeline, part, out);
    trace->Add(entry);
    ++calls;
  };
  timeline.emplace(survey.scope, add, add);
  TT_RETURN_IF_ERROR(source(*timeline));
  if (!trace) return calls;
  MemoryEvents events(*trace);
  TensorReplay replay(events, survey.scope);
  TT_RETURN_IF_ERROR(source(replay));
  TT_ASSIGN_OR_RETURN(const MemoryReport memory, BuildMemoryReport(survey, source));
  for (const DeviceMemory& device : memory.devices) trace->AddCounters(device);
  trace->Finish();
  return calls;
}

}  // namespace torchtrace
