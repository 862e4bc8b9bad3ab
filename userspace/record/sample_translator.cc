#include "record/sample_translator.h"

#include <algorithm>
#include "absl/hash/hash.h"

namespace torchtrace {
namespace {

// One for each length of the region's outer frames, shortest first.
std::vector<uint64_t> RegionKeys(const NativeReading& native) {
  constexpr size_t kDepth = 8;
  std::vector<uint64_t> keys;
  for (const NativeFrame* frame : native.region_frames) {
    if (keys.size() == kDepth) break;
    // With no symbol, only the place of the call tells one function from another.
    const std::tuple identity(keys.empty() ? 0 : keys.back(), frame->function,
                              frame->function.empty() ? frame->address : 0);
    keys.push_back(absl::Hash<std::remove_const_t<decltype(identity)>>()(identity));
  }
  return keys;
}

}  // namespace

void SampleTranslator::OnPythonStack(uint32_t tid, std::string_view event) {
  PythonStack& python = threads_[tid].python;
  stacks_.OnStack(event, python);
  NoteUserFiles(python);
}

void SampleTranslator::NoteUserFiles(const PythonStack& python) {
  constexpr size_t kMostFiles = 32;
  for (const ResolvedFrame& resolved : python) {
    if (resolved.stack == StackId::kNone || user_files_.size() == kMostFiles) return;
    const StackFrame& frame = names_.Get(resolved.stack);
    if (!frame.in_library) user_files_.emplace(names_.TextOf(frame.file));
  }
}

Sample SampleTranslator::Translate(ThreadId id, const SampleEvent& event, const OpenCalls& calls,
                                   OnlyCaller only_caller) {
  Thread& thread = threads_[id.tid];
  Sample sample{.time = static_cast<Nanos>(event.start.header.time),
                .thread = id,
                .running = static_cast<Nanos>(event.times.running),
                .queued = static_cast<Nanos>(event.times.queued),
                .throttled = static_cast<Nanos>(event.times.throttled),
                .blocked = static_cast<Nanos>(event.times.blocked),
                .switches = event.switches,
                .holds_gil = (event.flags & kHoldsGil) != 0,
                .waits_for_gil = (event.flags & kWaitedForGil) != 0,
                .collects_garbage = (event.flags & kCollectsGarbage) != 0};
  const Nanos sampled_already =
      thread.slept_until - std::max(thread.slept_from, sample.time - sample.duration());
  sample.blocked -= std::clamp<Nanos>(sampled_already, 0, sample.blocked);

  const std::vector<NativeFrame> frames = std::exchange(thread.native, {});
  NativeReading native = ReadNativeStack(frames, calls_, names_);
  sample.is_in_pool = native.starts_in_openmp && thread.python.empty() &&
                      id.tid != static_cast<uint32_t>(target_.pid);
  has_seen_pool_ |= sample.is_in_pool;
  if (sample.is_in_pool) {
    PlaceInPool(native, only_caller, sample);
  } else {
    PlaceOwn(thread.python, native, calls, sample);
  }
  // Where the time goes within a compiler or an import is of no use, and the stacks never repeat.
  if (thread.python.empty() || !thread.python.back().is_abridged)
    sample.stack = WithNativeFrames(sample.stack, native);
  return sample;
}

void SampleTranslator::PlaceOwn(const PythonStack& python, NativeReading& native,
                                const OpenCalls& calls, Sample& sample) {
  constexpr size_t kMostRegions = 20'000;
  const ResolvedFrame top = python.empty() ? ResolvedFrame{} : python.back();
  sample.stack = WithLabels(top.stack, calls);
  sample.compiles = stacks_.CompiledFunction(python);
  if (top.is_abridged) return;
  // An open window knows the names that a native stack cannot give.
  const OpenCall* call = calls.InnermostVisible();
  if (call != nullptr && (call->is_label() || call->called_from != top.stack)) call = nullptr;
  if (call != nullptr && !IsGpuCall(call->enter.kind) &&
      (native.ops.empty() || names_.TextOf(native.ops.back()).starts_with('('))) {
    if (!native.ops.empty()) native.ops.pop_back();
    native.ops.push_back(call->enter.name);
  } else if (native.ops.empty() && !native.inner_frames.empty()) {
    if (const std::optional<NameId> kernel = stacks_.NameOfKernel(python))
      native.ops.push_back(*kernel);
  }
  if (native.ops.empty()) return;
  for (const NameId op : native.ops) sample.stack = Push(sample.stack, op, FrameKind::kOp);
  sample.context = call != nullptr
                       ? call->enter.context
                       : names_.Intern(Context{.stack = top.stack, .module = top.module.path});
  if (region_callers_.size() > kMostRegions) region_callers_.clear();
  for (const uint64_t key : RegionKeys(native))
    region_callers_[key] = {sample.thread.tid, sample.stack, sample.context};
}

// The thread that starts a parallel region takes a part of it too, so its samples show whose it is.
void SampleTranslator::PlaceInPool(const NativeReading& native, OnlyCaller only_caller,
                                   Sample& sample) {
  if (native.region_frames.empty()) return;  // It waits for work.
  std::optional<Caller> caller = only_caller();
  const std::vector<uint64_t> keys = RegionKeys(native);
  for (auto key = keys.rbegin(); !caller && key != keys.rend(); ++key) {
    if (const auto found = region_callers_.find(*key); found != region_callers_.end())
      caller = found->second;
  }
  if (!caller) return;
  sample.serves = caller->tid;
  sample.stack = caller->stack;
  sample.context = caller->context;
}

StackId SampleTranslator::Push(StackId stack, NameId name, FrameKind kind) {
  const StackFrame& top = names_.Get(stack);
  if (top.kind == kind && top.function == name) return stack;
  const StackId inner = names_.Intern(
      StackFrame{.caller = stack, .function = name, .in_library = true, .kind = kind});
  return inner != StackId::kNone ? inner : stack;
}

StackId SampleTranslator::WithLabels(StackId stack, const OpenCalls& calls) {
  for (const OpenCall& call : calls.all()) {
    if (call.is_label() && !IsGpuCall(call.enter.kind))
      stack = Push(stack, call.enter.name, FrameKind::kLabel);
  }
  return stack;
}

StackId SampleTranslator::WithNativeFrames(StackId stack, const NativeReading& native) {
  constexpr size_t kMostFrames = 16;
  if (!names_.has_room_for_names()) return stack;
  const std::span frames(native.inner_frames);
  for (const NativeFrame* inner : frames.last(std::min(frames.size(), kMostFrames))) {
    StackFrame frame = FrameOf(*inner, names_);
    if (const StackFrame& top = names_.Get(stack);
        top.kind == frame.kind && top.function == frame.function)
      continue;
    frame.caller = stack;
    const StackId deeper = names_.InternIfRoom(frame);
    if (deeper == StackId::kNone) break;
    stack = deeper;
  }
  return stack;
}

StackId SampleTranslator::StackOf(const ThreadSnapshot& sleeper) {
  StackId stack = StackId::kNone;
  for (auto line = sleeper.stack.rbegin(); line != sleeper.stack.rend(); ++line) {
    stack = names_.Intern(StackFrame{.caller = stack,
                                     .file = names_.Intern(line->path),
                                     .function = names_.Intern(line->function),
                                     .line = line->line,
                                     .in_library = line->in_library});
  }
  return stack;
}

Sample SampleTranslator::Sleep(ThreadId id, StackId stack, Nanos begin, Nanos end,
                               const OpenCalls& calls) {
  Thread& thread = threads_[id.tid];
  if (std::exchange(thread.slept_until, end) != begin) thread.slept_from = begin;
  return {.time = end, .thread = id, .blocked = end - begin, .stack = WithLabels(stack, calls)};
}

}  // namespace torchtrace
