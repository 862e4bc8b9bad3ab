#include "record/process_translator.h"

#include <utility>

#include "record/kernel_clock.h"
#include "target/process.h"

namespace torchtrace {

bool ProcessTranslator::Translate(const EventHeader& header, std::string_view event) {
  const auto time = static_cast<Nanos>(header.time);
  // Stacks are sent as changes, so these count even before the process is admitted.
  if (OnStack(header, event)) return false;
  if (OnMetered(header, event)) return time >= admitted_;
  if (header.kind == kEventShimBatch) {
    OnShimBatch(event, std::nullopt);
    return time >= admitted_;
  }
  Thread& thread = ThreadOf(header.tid);
  if (header.kind == kEventThreadExit) {
    OnThreadExit(thread, time);
    return false;
  }
  const bool is_call = header.kind == kEventOpEnter || header.kind == kEventOpExit;
  if (is_call) FollowEarlyOp(thread, ValueAt<CallEvent>(event, 0), time < admitted_);
  if (time < admitted_) {
    OnEarlyEvent(thread, time, event);
    return false;
  }
  if (!is_call && host_.Translate(event, [&] { return StackWithOps(thread); })) return true;
  // A probe may have been under way as the window closed.
  if (!is_in_window_ && header.kind != kEventPinned && header.kind != kEventPoolExhausted)
    return false;
  if (header.kind == kEventOpEnter) {
    OnEnter(thread, time, event);
  } else if (header.kind == kEventOpExit) {
    OnExit(thread, time, ValueAt<CallEvent>(event, 0));
  } else if (header.kind == kEventCatch) {
    // The catching frame calls __cxa_begin_catch from where it called what threw.
    thread.calls.Unwind(ValueAt<CallEvent>(event, 0).stack_pointer + 1, time, Ending::kThrew);
  } else if (!OnStorage(thread, Occasion::kRecording, event)) {
    OnAddress(thread, time, ValueAt<MemoryEvent>(event, 0));
  }
  thread.last_time = std::max(thread.last_time, time);
  return true;
}

bool ProcessTranslator::OnStack(const EventHeader& header, std::string_view event) {
  switch (header.kind) {
    case kEventPythonCode:
    case kEventSampledCode:
      stacks_.OnCode(event);
      return true;
    case kEventNativeStack:
      host_.OnNativeStack(event);
      return true;
    case kEventPythonStack: {
      Thread& thread = ThreadOf(header.tid);
      stacks_.OnStack(event, thread.python);
      const ResolvedFrame top = thread.python.empty() ? ResolvedFrame{} : thread.python.back();
      thread.context =
          context_.names.Intern(Context{.stack = top.stack, .module = top.module.path});
      return true;
    }
    case kEventSampledStack:
      samples_.OnPythonStack(header.tid, event);
      return true;
    case kEventSampledNativeStack:
      if (static_cast<Nanos>(header.time) >= admitted_)
        samples_.OnNativeStack(header.tid, host_.Unwind(event));
      return true;
    default:
      return false;
  }
}

bool ProcessTranslator::OnMetered(const EventHeader& header, std::string_view event) {
  if (header.kind != kEventSample && header.kind != kEventBeat) return false;
  const auto time = static_cast<Nanos>(header.time);
  // The recorder hears of a window's end later than these do.
  const auto closed_at = static_cast<Nanos>(ValueAt<MeteredHeader>(event, 0).closed_at);
  if (closed_at > window_opened_) CloseWindow(closed_at);
  if (time < admitted_) return true;
  Thread& thread = ThreadOf(header.tid);
  if (header.kind == kEventSample) {
    OnSample(thread, ValueAt<SampleEvent>(event, 0));
  } else if (closed_at == 0 || !is_in_window_) {
    const auto beat = ValueAt<BeatEvent>(event, 0);
    const auto queued = static_cast<Nanos>(beat.queued);
    next_beat_.queued = std::max<Nanos>(queued - std::exchange(thread.queued_at_beat, queued), 0);
    const Nanos metered =
        step_costs_.OnBeat(time, next_beat_.queued, static_cast<Nanos>(beat.cost), is_in_window_);
    next_beat_.cost = is_in_window_ ? 0 : metered;
    next_beat_.time = time;
    next_beat_.thread = thread.id;
    context_.sink.Consume(next_beat_);
    next_beat_.follows_silence = false;
  }
  return true;
}

void ProcessTranslator::OnSample(Thread& thread, const SampleEvent& event) {
  const auto only_caller = [&]() -> std::optional<SampleTranslator::Caller> {
    const Thread* only = nullptr;
    for (const auto& [tid, other] : threads_) {
      if (other.calls.InnermostFunction(false) == nullptr || &other == &thread) continue;
      if (std::exchange(only, &other) != nullptr) return std::nullopt;
    }
    if (only == nullptr) return std::nullopt;
    return {
        {only->id.tid, StackWithOps(*only), only->calls.InnermostFunction(false)->enter.context}};
  };
  Sample sample = samples_.Translate(thread.id, event, thread.calls, only_caller);
  // A wait may have begun before the recording.
  sample.blocked = std::min(sample.blocked, sample.time - admitted_);
  if (sample.time >= thread.next_naming)
    NameThread(thread, samples_.PythonStackOf(thread.id.tid), sample.time);
  context_.sink.Consume(sample);
}

StackId ProcessTranslator::DescribeSleeper(const ThreadSnapshot& sleeper) {
  Thread& thread = ThreadOf(sleeper.tid);
  if (thread.name.empty()) context_.sink.Consume(ThreadName{thread.id, thread.name = sleeper.name});
  return samples_.StackOf(sleeper);
}

void ProcessTranslator::OnSleep(uint32_t tid, StackId stack, Nanos begin, Nanos end) {
  const Thread& thread = ThreadOf(tid);
  context_.sink.Consume(samples_.Sleep(thread.id, stack, begin, end, thread.calls));
}

void ProcessTranslator::OnThreadExit(Thread& thread, Nanos time) {
  const uint32_t tid = thread.id.tid;
  if (time >= admitted_) context_.sink.Consume(ThreadEnd{time, thread.id});
  absl::erase_if(label_threads_, [&](const auto& label) { return label.second == tid; });
  last_thread_ = nullptr;
  threads_.erase(tid);
  samples_.OnThreadEnd(tid);
  host_.heap().OnThreadEnd(tid);
}

void ProcessTranslator::OnEarlyEvent(Thread& thread, Nanos time, std::string_view event) {
  constexpr Nanos kLeastCost = kMillisecond;
  if (!is_in_window_) return;
  OnStorage(thread, Occasion::kBeforeRecording, event);
  if (!admit_if_heavy_ || ValueAt<EventHeader>(event, 0).kind > kEventTensorFree) return;
  early_cost_ += trap_cost_;
  // The whole cost is some times that of the traps.
  const double bearable =
      context_.pacing.budget.value_or(1) / 4 * static_cast<double>(time - window_opened_);
  if (early_cost_ > kLeastCost && static_cast<double>(early_cost_) > bearable)
    std::exchange(admit_if_heavy_, nullptr)(time + 1);
}

void ProcessTranslator::Admit(Nanos time) {
  admitted_ = time;
  admit_if_heavy_ = nullptr;
  if (is_in_window_) SetSources(time, true);
}

void ProcessTranslator::CallIfHeavy(std::function<void(Nanos)> admit, Nanos trap_cost) {
  if (context_.pacing.budget) admit_if_heavy_ = std::move(admit);
  trap_cost_ = trap_cost;
}

void ProcessTranslator::OnAllocatorProbed(Nanos time) {
  has_allocator_ = true;
  if (is_in_window_ && time >= admitted_)
    context_.sink.Consume(SourceChange{time, id_, Source::kTensorAllocations, true});
}

void ProcessTranslator::SetSources(Nanos time, bool on) {
  if (admitted_ == std::numeric_limits<Nanos>::max()) return;
  time = std::max(time, admitted_);
  context_.sink.Consume(SourceChange{time, id_, Source::kOps, on});
  if (has_allocator_)
    context_.sink.Consume(SourceChange{time, id_, Source::kTensorAllocations, on});
}

void ProcessTranslator::OpenWindow(Nanos time) {
  is_in_window_ = true;
  window_opened_ = time;
  step_costs_.OnEdge();
  ledger_.RegainSight(EdgeAt(time));
  SetSources(time, true);
}

void ProcessTranslator::CloseWindow(Nanos time) {
  if (!std::exchange(is_in_window_, false)) return;
  SetSources(time, false);
  ledger_.LoseSight(EdgeAt(time));
  ForgetOpenCalls();
  late_calls_.clear();
  nodes_.Clear();
}

Occasion ProcessTranslator::EdgeAt(Nanos time) const {
  const bool is_admitted = admitted_ != std::numeric_limits<Nanos>::max();
  return {is_admitted ? Occasion::kRecording : Occasion::kBeforeRecording, time, {id_, 0}};
}

void ProcessTranslator::ExpectBeats(const BeatSite& site) {
  next_beat_ = {.source = site.source, .marker = site.marker, .follows_silence = true};
  step_costs_.OnEdge();
}

void ProcessTranslator::TranslateLate(const EventHeader& header, std::string_view event,
                                      Nanos end) {
  if (header.kind == kEventShimBatch) return OnShimBatch(event, end);
  OnStorage(ThreadOf(header.tid), Occasion::kAfterRecording, event);
}

void ProcessTranslator::OnShimBatch(std::string_view event, std::optional<Nanos> end) {
  if (event.size() < sizeof(ShimBatchEvent)) return;
  shim_.OnBatch(
      event.substr(offsetof(ShimBatchEvent, bytes), ValueAt(event, offsetof(ShimBatchEvent, size))),
      {.time = static_cast<Nanos>(ValueAt<EventHeader>(event, 0).time),
       .admitted = admitted_,
       .clock_offset = RealtimeOffset(),
       .is_late = end.has_value(),
       .unmarked_until = is_in_window_ ? 0 : end.value_or(0)});
}

void ProcessTranslator::OnLoss() {
  ForgetOpenCalls();
  next_beat_.follows_silence = true;
  ledger_.OnLoss();
  host_.OnLoss();
}

void ProcessTranslator::ForgetOpenCalls() {
  for (auto& [tid, thread] : threads_) {
    thread.calls.Forget();
    thread.label.reset();
    thread.early_op.reset();
    thread.requested_bytes = 0;
  }
  label_threads_.clear();
  beat_finder_.OnGap();
  step_costs_.OnEdge();
}

ProcessTranslator::Thread& ProcessTranslator::ThreadOf(uint32_t tid) {
  if (last_thread_ != nullptr && last_thread_->id.tid == tid) return *last_thread_;
  const ThreadId id{id_, tid};
  auto found = threads_.find(tid);
  if (found == threads_.end()) {
    found = threads_.try_emplace(tid, Thread{id, OpenCalls(id, context_.sink, context_.last_op_id)})
                .first;
  }
  return *(last_thread_ = &found->second);
}

void ProcessTranslator::FollowEarlyOp(Thread& thread, const CallEvent& event, bool is_early) const {
  std::optional<CallEvent>& early = thread.early_op;
  const bool enters = event.header.kind == kEventOpEnter;
  if (early && (enters ? event.stack_pointer >= early->stack_pointer : event.call == early->call))
    early.reset();
  if (is_early && enters && !early && context_.calls[event.call].plan.kind == kCallOp)
    early = event;
}

void ProcessTranslator::OnEnter(Thread& thread, Nanos time, std::string_view event) {
  if (event.size() < sizeof(CallEvent)) return;
  const auto entry = ValueAt<CallEvent>(event, 0);
  // A call whose end was not seen is only known to have lasted until the thread's previous event.
  thread.calls.Unwind(entry.stack_pointer + 1, thread.last_time, Ending::kUnseen);
  if (time >= thread.next_naming) NameThread(thread, thread.python, time);
  if (thread.calls.all().size() == kMaxCallDepth) {
    context_.notices.Add("A thread had " + FormatCount(kMaxCallDepth) +
                         " ops and labels open at once. Deeper ones have no rows.");
  }

  const DecodedCall decoded =
      context_.decoder.Decode(entry.call, event.substr(sizeof entry), decoder_memory_);
  OpenCall call{.enter = {.time = time,
                          .name = decoded.name,
                          .kind = decoded.kind,
                          .inputs = decoded.inputs,
                          .correlation = decoded.correlation,
                          .may_run_nothing = decoded.may_run_nothing,
                          .reading = static_cast<uint32_t>((entry.reading + kReadingUnit / 2) /
                                                           kReadingUnit)},
                .hidden = decoded.hidden};
  if (IsGpuCall(decoded.kind)) return OnGpuCall(thread, entry, call);
  thread.calls.EndMarkedGpuCall(thread.last_time, Ending::kUnseen);
  if (decoded.kind == OpKind::kCompiledKernel)
    call.enter.name = stacks_.NameOfKernel(thread.python).value_or(decoded.name);
  if (!call.hidden) Place(thread, decoded, call);
  if (context_.pacing.budget && !call.hidden) beat_finder_.OnEnter(entry.call, call.enter);
  if (decoded.kind == OpKind::kLabel) {
    thread.label = call;
    return;
  }
  if (decoded.kind != OpKind::kCompiledRegion) {
    call.stack_pointer = entry.stack_pointer;
    call.key = entry.call;
  }
  thread.calls.Open(call);
}

void ProcessTranslator::OnGpuCall(Thread& thread, const CallEvent& entry, OpenCall call) {
  has_called_cuda_ = true;
  if (call.enter.correlation) {
    shim_.OnCall(call.enter.time, *call.enter.correlation);
    thread.calls.EndMarkedGpuCall(thread.last_time, Ending::kUnseen);
    call.key = kSpanMarkedGpuCall;
  } else {
    // A shim marks the same calls, and the runtime calls the driver. Each counts once.
    if (shim_.is_collecting()) return;
    const OpenCall* outer = thread.calls.InnermostVisible();
    call.hidden = outer != nullptr && IsGpuCall(outer->enter.kind);
    call.stack_pointer = entry.stack_pointer;
    call.key = entry.call;
  }
  if (!call.hidden) Place(thread, {}, call);
  thread.calls.Open(call);
  if (context_.calls[entry.call].plan.kind == kCallGpuEntry)
    thread.calls.Return(entry.call, call.enter.time);
}

void ProcessTranslator::Place(Thread& thread, const DecodedCall& decoded, OpenCall& call) {
  const OpenCall* parent = thread.calls.InnermostFunction(false);
  call.called_from = thread.python.empty() ? StackId::kNone : thread.python.back().stack;
  call.python_depth = thread.python.size();
  call.in_backward = parent != nullptr && parent->in_backward;
  if (parent != nullptr && parent->called_from == call.called_from) {
    call.enter.context = parent->enter.context;
  } else if (call.in_backward) {
    call.enter.context = OnTopOfForward(thread, *parent);
  } else {
    call.enter.context = thread.context;
    // An op under one that was not recorded would look like a call from Python.
    if (!thread.early_op && !IsGpuCall(call.enter.kind))
      thread.module_calls.OnOp(thread.python, call.enter);
  }
  if (decoded.kind != OpKind::kBackward) return;
  call.in_backward = true;
  const NodeOrigin* origin = nodes_.Find(decoded.node);
  if (origin != nullptr && origin->fingerprint == decoded.fingerprint) {
    call.enter.context = origin->context;
    call.enter.forward_op = origin->op;
    thread.last_backward_context = origin->context;
  } else if (call.enter.context == ContextId::kNone) {
    // A GPU's backward thread has no Python. AccumulateGrad runs just after the node that feeds it.
    call.enter.context = thread.last_backward_context;
  }
}

// Python code that a backward node runs, such as a hook or a Function's backward.
ContextId ProcessTranslator::OnTopOfForward(const Thread& thread, const OpenCall& parent) {
  Interner& names = context_.names;
  Context context = names.Get(parent.enter.context);
  for (size_t depth = parent.python_depth; depth < thread.python.size(); ++depth) {
    const StackId own = thread.python[depth].stack;
    if (own == StackId::kNone || (depth > 0 && own == thread.python[depth - 1].stack)) continue;
    StackFrame frame = names.Get(own);
    frame.caller = context.stack;
    context.stack = names.Intern(frame);
    if (context.stack == StackId::kNone) return parent.enter.context;
    if (thread.python[depth].calls_module) context.module = thread.python[depth].module.path;
  }
  return names.Intern(context);
}

void ProcessTranslator::OnExit(Thread& thread, Nanos time, const CallEvent& event) {
  if (context_.calls[event.call].plan.kind == kCallGpu && shim_.is_collecting()) {
    const OpenCall* call = thread.calls.InnermostFunction(true);
    if (call == nullptr || call->key != event.call) return;
  }
  thread.calls.EndMarkedGpuCall(thread.last_time, Ending::kUnseen);
  thread.calls.Unwind(event.stack_pointer, thread.last_time, Ending::kUnseen);
  if (thread.calls.Return(event.call, time) || thread.calls.InnermostVisible() != nullptr ||
      late_calls_.contains(event.call))
    return;
  context_.sink.Consume(OrphanExit{time, thread.id, context_.calls[event.call].name});
}

void ProcessTranslator::OnAddress(Thread& thread, Nanos time, const MemoryEvent& event) {
  switch (event.header.kind) {
    case kEventLabelMade:
      if (std::optional<OpenCall> label = std::exchange(thread.label, std::nullopt);
          label && event.address != 0) {
        label->enter.time = time;
        label->key = event.address;
        thread.calls.Open(*label);
        label_threads_[event.address] = thread.id.tid;
      }
      return;
    case kEventLabelEnd:
      return OnLabelEnd(thread, time, event.address);
    case kEventNodeMade:
      if (const OpenCall* op = thread.calls.InnermostFunction(false)) {
        if (nodes_.is_full()) nodes_.Clear();  // Most are of graphs long gone.
        nodes_.Put(event.address, {event.bytes, op->enter.id, op->enter.context});
        context_.sink.Consume(NodeMade{thread.id});
      }
      return;
    default:
      return;
  }
}

bool ProcessTranslator::OnStorage(Thread& thread, Occasion::Phase phase, std::string_view bytes) {
  const auto event = ValueAt<MemoryEvent>(bytes, 0);
  const auto storage = ValueAt<StorageEvent>(bytes, 0);
  Range range{event.address, event.address + event.bytes};
  const Occasion death{phase, static_cast<Nanos>(event.header.time), thread.id};
  const auto birth = [&] {
    return Occasion{phase, death.time, thread.id, ContextOutsideOps(thread)};
  };
  switch (event.header.kind) {
    case kEventAllocRequest:
      thread.requested_bytes = event.bytes;
      return true;
    case kEventAllocResult:
      range.end = range.start + std::exchange(thread.requested_bytes, 0);
      [[fallthrough]];
    case kEventTensorAlloc:
      if (range.start != 0 && range.end > range.start) ledger_.OnAlloc(birth(), range);
      return true;
    case kEventTensorFree:
      ledger_.OnFree(death, range.start);
      return true;
    case kEventMapped:
      if (range.start == 0 || range.end <= range.start) return true;
      ledger_.OnMapped(birth(), range, OriginOfMapping(range, phase));
      return true;
    case kEventUnmapped:
      ledger_.OnUnmapped(death, range);
      return true;
    case kEventExternal:
      // With any other deleter its end would not be seen, so it is left to the censuses.
      if (storage.deleter == target_.layout.external_deleter && range.end > range.start)
        ledger_.OnExternal(birth(), range, storage.handle);
      return true;
    case kEventExternalFree:
      ledger_.OnExternalFree(death, event.address);
      return true;
    case kEventRequiresGrad:
      if (!thread.python.empty() && thread.python.back().makes_parameter)
        ledger_.OnParameter(death, range.start);
      return true;
    case kEventPoolChanged:
    case kEventPoolExhausted:
      OnPool(static_cast<int64_t>(event.bytes) < 0 ? death : birth(), ValueAt<PoolEvent>(bytes, 0));
      return true;
    case kEventPinned:
      if (phase == Occasion::kRecording)
        context_.sink.Consume(
            Pinned{death.time, thread.id, event.address, event.bytes, birth().context});
      return true;
    default:
      return false;
  }
}

void ProcessTranslator::OnPool(const Occasion& at, const PoolEvent& event) {
  const Pool pool{Device::Unpack(event.device), event.allocated_bytes, event.reserved_bytes};
  const MemoryEvent& block = event.memory;
  if (block.header.kind == kEventPoolExhausted) {
    if (at.phase == Occasion::kRecording)
      context_.sink.Consume(PoolExhausted{at.time, at.thread, block.bytes, at.context, pool});
  } else if (static_cast<int64_t>(block.bytes) < 0) {
    ledger_.OnFree(at, block.address, pool, -block.bytes);
  } else if (block.address + block.bytes > block.address) {
    ledger_.OnAlloc(at, {block.address, block.address + block.bytes}, pool);
  }
}

// The mapping may be gone by now. The system call that made it has told whether it is shared.
Origin ProcessTranslator::OriginOfMapping(Range range, Occasion::Phase phase) {
  const bool is_private =
      phase == Occasion::kRecording && !host_.resident().HasRegionAt(range.start);
  return is_private || MapsFileOnDisk(target_.pid, range) ? Origin::kFile : Origin::kShared;
}

// kNone if the innermost op's context will do.
ContextId ProcessTranslator::ContextOutsideOps(const Thread& thread) {
  const OpenCall* call = thread.calls.InnermostVisible();
  const StackId stack = thread.python.empty() ? StackId::kNone : thread.python.back().stack;
  if (call != nullptr && call->called_from == stack) return ContextId::kNone;
  const OpenCall* function = thread.calls.InnermostFunction(false);
  return function != nullptr && function->in_backward ? OnTopOfForward(thread, *function)
                                                      : thread.context;
}

StackId ProcessTranslator::StackWithOps(const Thread& thread) {
  Interner& names = context_.names;
  ContextId context = ContextOutsideOps(thread);
  const OpenCall* innermost = thread.calls.InnermostVisible();
  if (context == ContextId::kNone && innermost != nullptr) context = innermost->enter.context;
  StackId stack = names.Get(context).stack;
  for (const OpenCall& call : thread.calls.all()) {
    if (call.hidden) continue;
    const StackId inner =
        names.InternIfRoom({.caller = stack,
                            .function = call.enter.name,
                            .in_library = true,
                            .kind = call.is_label() ? FrameKind::kLabel : FrameKind::kOp});
    if (inner == StackId::kNone) break;
    stack = inner;
  }
  return stack;
}

void ProcessTranslator::OnLabelEnd(Thread& thread, Nanos time, uint64_t address) {
  if (address == kSpanCompiledRegion) return thread.calls.EndLabel(address, time);
  if (address == kSpanMarkedGpuCall) return thread.calls.EndMarkedGpuCall(time, Ending::kReturned);
  // Any thread may end it, as a future's callback does.
  if (const auto label = label_threads_.extract(address))
    ThreadOf(label.mapped()).calls.EndLabel(address, time);
}

void ProcessTranslator::NameThread(Thread& thread, const PythonStack& stack, Nanos time) {
  thread.next_naming = time + kSecond;  // It may be renamed.
  std::optional<std::string> name = stacks_.NameOfThread(thread.id.tid, stack);
  if (!name && thread.name.empty())
    name = ThreadCommand(target_.pid, static_cast<pid_t>(thread.id.tid));
  if (!name || *name == thread.name) return;
  thread.name = *name;
  context_.sink.Consume(ThreadName{thread.id, thread.name});
}

}  // namespace torchtrace
