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
  const auto [quoted_name, is_new] = quoted_names_.try_emplace(enter.name);
  if (is_new) quoted_name->second = Quote(name);
  AddSlice(enter.kind == OpKind::kLabel ? "user_annotation" : "cpu_op", quoted_name->second,
           TrackOf(slice.thread), slice.begin, slice.end, ArgumentsOf(entry));
  if (entry.forward) AddFlow(*entry.forward, slice);

  last_number_ = slice.number;
  Process& process = processes_[slice.thread.process];
  process.marks_own_steps |= name.starts_with(kStepPrefix);
  Thread& thread = process.threads[slice.thread.tid];
  ++thread.calls;
  thread.straddles_steps |= Straddles(StepsOf(survey_.steps, slice.thread.process), slice);
}

void ChromeTrace::Add(const ProcessStart& process, const Moment& moment) {
  if (moment.change == 0) return;
  AddEvent(fmt::format(
      R"("ph": "i", "cat": "cpu_instant_event", "s": "t", "name": "[memory]", "pid": {}, )"
      R"("tid": {}, "ts": {}, "args": {{"Addr": {}, "Bytes": {}, "Total Allocated": {}, )"
      R"("Total Reserved": 0, "Device Type": 0, "Device Id": -1{}}})",
      process.pid, moment.tid, Timestamp(moment.time), moment.address, moment.change, moment.bytes,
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
  const auto add_end = [&](std::string_view phase, const Slice& slice) {
    const Track track = TrackOf(slice.thread);
    AddEvent(fmt::format(
        R"({}, "cat": "fwdbwd", "name": "fwdbwd", "id": {}, "pid": {}, "tid": {}, "ts": {})", phase,
        backward.number, track.pid, track.tid, Timestamp(slice.begin)));
  };
  add_end(R"("ph": "s")", forward);
  add_end(R"("ph": "f", "bp": "e")", backward);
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
  std::string members = fmt::format(R"("External id": {})", entry.slice.number);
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
  Timeline timeline(survey.scope, [&](const TimelineCall& entry) {
    if (!trace) trace.emplace(survey, timeline, TracePart{}, out);
    trace->Add(entry);
    ++calls;
  });
  TT_RETURN_IF_ERROR(source(timeline));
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
