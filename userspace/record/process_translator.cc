#include "record/process_translator.h"

#include <utility>

#include "record/kernel_clock.h"
#include "target/process.h"

namespace torchtrace {

bool ProcessTranslator::Translate(const EventHeader& header, std::string_view event) {
  const auto time = static_cast<Nanos>(header.time);
  // Stacks are sent as changes, so these count even before the process is admitted.
  if (header.kind == kEventPythonCode) {
    stacks_.OnCode(event);
    return false;
  }
  if (header.kind == kEventNativeStack) {
    host_.OnNativeStack(event);
    return false;
  }
  if (header.kind == kEventShimBatch) {
    OnShimBatch(event, false);
    return time >= admitted_;
  }
  Thread& thread = ThreadOf(header.tid);
  if (header.kind == kEventPythonStack) {
    stacks_.OnStack(event, thread.python);
    const ResolvedFrame top = thread.python.empty() ? ResolvedFrame{} : thread.python.back();
    thread.context = context_.names.Intern(Context{.stack = top.stack, .module = top.module.path});
    return false;
  }
  if (header.kind == kEventThreadExit) {
    if (time >= admitted_) context_.sink.Consume(ThreadEnd{time, thread.id});
    absl::erase_if(label_threads_, [&](const auto& label) { return label.second == header.tid; });
    threads_.erase(header.tid);
    host_.heap().OnThreadEnd(header.tid);
    return false;
  }
  if (header.kind == kEventOpEnter || header.kind == kEventOpExit)
    FollowEarlyOp(thread, ValueAt<CallEvent>(event, 0), time < admitted_);
  if (time < admitted_) {
    OnStorage(thread, Occasion::kBeforeRecording, event);
    return false;
  }
  if (host_.Translate(event, [&] { return StackWithOps(thread); })) return true;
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

void ProcessTranslator::TranslateLate(const EventHeader& header, std::string_view event) {
  if (header.kind == kEventShimBatch) return OnShimBatch(event, true);
  OnStorage(ThreadOf(header.tid), Occasion::kAfterRecording, event);
}

void ProcessTranslator::OnShimBatch(std::string_view event, bool is_late) {
  if (event.size() < sizeof(ShimBatchEvent)) return;
  shim_.OnBatch(
      event.substr(offsetof(ShimBatchEvent, bytes), ValueAt(event, offsetof(ShimBatchEvent, size))),
      {.time = static_cast<Nanos>(ValueAt<EventHeader>(event, 0).time),
       .admitted = admitted_,
       .clock_offset = RealtimeOffset(),
       .is_late = is_late});
}

void ProcessTranslator::OnLoss() {
  for (auto& [tid, thread] : threads_) {
    thread.calls.Forget();
    thread.label.reset();
    thread.early_op.reset();
    thread.requested_bytes = 0;
  }
  label_threads_.clear();
  ledger_.OnLoss();
  host_.OnLoss();
}

ProcessTranslator::Thread& ProcessTranslator::ThreadOf(uint32_t tid) {
  if (const auto found = threads_.find(tid); found != threads_.end()) return found->second;
  const ThreadId id{id_, tid};
  return threads_.try_emplace(tid, Thread{id, OpenCalls(id, context_.sink, context_.last_op_id)})
      .first->second;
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
  if (time >= thread.next_naming) NameThread(thread, time);

  const DecodedCall decoded =
      context_.decoder.Decode(entry.call, event.substr(sizeof entry), decoder_memory_);
  OpenCall call{.enter = {.time = time,
                          .name = decoded.name,
                          .kind = decoded.kind,
                          .inputs = decoded.inputs,
                          .correlation = decoded.correlation,
                          .may_run_nothing = decoded.may_run_nothing},
                .hidden = decoded.hidden};
  if (IsGpuCall(decoded.kind)) return OnGpuCall(thread, entry, call);
  thread.calls.EndMarkedGpuCall(thread.last_time, Ending::kUnseen);
  if (decoded.kind == OpKind::kCompiledKernel)
    call.enter.name = stacks_.NameOfKernel(thread.python).value_or(decoded.name);
  if (!call.hidden) Place(thread, decoded, call);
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
      call.enter.starts_module = thread.module_calls.OnOp(thread.python, call.enter.name);
  }
  if (decoded.kind != OpKind::kBackward) return;
  call.in_backward = true;
  const NodeOrigin* origin = nodes_.Find(decoded.node);
  if (origin != nullptr && origin->fingerprint == decoded.fingerprint) {
    call.enter.context = origin->context;
    call.enter.forward_op = origin->op;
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
  if (thread.calls.Return(event.call, time) || thread.calls.InnermostVisible() != nullptr) return;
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
    const StackId inner = names.InternIfRoom(
        {.caller = stack, .function = call.enter.name, .in_library = true, .kind = FrameKind::kOp});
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

void ProcessTranslator::NameThread(Thread& thread, Nanos time) {
  thread.next_naming = time + kSecond;  // It may be renamed.
  std::optional<std::string> name = stacks_.NameOfThread(thread.id.tid, thread.python);
  if (!name && thread.name.empty())
    name = ThreadCommand(target_.pid, static_cast<pid_t>(thread.id.tid));
  if (!name || *name == thread.name) return;
  thread.name = *name;
  context_.sink.Consume(ThreadName{thread.id, thread.name});
}

}  // namespace torchtrace
