#include "record/host_translator.h"

#include "record/native_frames.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace torchtrace {

std::vector<NativeFrame> HostTranslator::Unwind(std::string_view event) {
  if (event.size() < sizeof(NativeStackEvent)) return {};
  const auto registers =
      ValueAt<std::array<uint64_t, kUnwindRegisters>>(event, offsetof(NativeStackEvent, registers));
  return unwinder_.Unwind(
      {registers, ValueAt(event, offsetof(NativeStackEvent, address)),
       event.substr(offsetof(NativeStackEvent, pages),
                    ValueAt(event, offsetof(NativeStackEvent, page_count)) * kStackPageBytes)});
}

void HostTranslator::OnNativeStack(std::string_view event) {
  constexpr size_t kMaxStacks = 20'000;
  if (event.size() < sizeof(NativeStackEvent) || native_stacks_.size() >= kMaxStacks ||
      !names_.has_room_to_spare())
    return;
  const std::vector<NativeFrame> frames = Unwind(event);
  std::vector<StackFrame> stack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const StackFrame named = FrameOf(*frame, names_);
    if (stack.empty() || stack.back() != named) stack.push_back(named);
  }
  native_stacks_[ValueAt(event, offsetof(NativeStackEvent, key))] = std::move(stack);
}

StackId HostTranslator::StackOf(const SiteEvent& event, OuterStack outer) {
  StackId stack = outer();
  const auto native = native_stacks_.find(event.native_stack);
  if (native == native_stacks_.end()) return stack;
  for (StackFrame frame : native->second) {
    frame.caller = stack;
    const StackId inner = names_.InternIfRoom(frame);
    if (inner == StackId::kNone) break;
    stack = inner;
  }
  return stack;
}

// malloc writes a header just past a new block, before the ledger has heard of the tensor.
bool HostTranslator::IsForTensor(const SiteEvent& fault) {
  if (storages_.Covers(fault.memory.address)) return true;
  const auto native = native_stacks_.find(fault.native_stack);
  if (native == native_stacks_.end()) return false;
  const auto has = [&](std::string_view start) {
    return std::any_of(native->second.begin(), native->second.end(), [&](const StackFrame& frame) {
      return names_.TextOf(frame.function).starts_with(start);
    });
  };
  // Between windows the ledger lacks new tensors. What an op touches is then taken for one.
  return has("c10::alloc_cpu") || (storages_.is_blind() && has("at::_ops::") && !has("dnnl") &&
                                   !has("malloc") && !has("operator new"));
}

bool HostTranslator::Translate(std::string_view bytes, OuterStack outer) {
  auto event = ValueAt<SiteEvent>(bytes, 0);
  event.memory = ValueAt<MemoryEvent>(bytes, 0);  // One with no stack ends there.
  const Range range{event.memory.address, event.memory.address + event.memory.bytes};
  const uint32_t tid = event.memory.header.tid;
  switch (event.memory.header.kind) {
    case kEventPageFault: {
      const int flags = (event.detail != 0 ? StackShare::kCopiedOnWrite : 0) |
                        (IsForTensor(event) ? StackShare::kHeldAnotherBlock : 0);
      resident_.OnFault(range.start,
                        {StackOf(event, outer), static_cast<uint8_t>(flags),
                         static_cast<uint16_t>(std::max<uint64_t>(event.memory.bytes, 1))});
      return true;
    }
    case kEventArrayMade:
      resident_.OnArrayMade(range, [&] { return StackOf(event, outer); });
      return true;
    case kEventArrayFreed:
      resident_.OnArrayFreed(range.start);
      return true;
    case kEventRegionMapped:
      resident_.OnMapped(range, StackOf(event, outer));
      return true;
    case kEventRegionUnmapped:
      resident_.OnUnmapped(range);
      return true;
    case kEventRegionMoved: {
      const auto moved = ValueAt<RemapEvent>(bytes, 0);
      resident_.OnMoved(range, {moved.new_address, moved.new_address + moved.new_bytes});
      return true;
    }
    case kEventPagesDropped:
      resident_.OnDropped(range);
      return true;
    case kEventHeapEnd:
      resident_.OnHeapEnd(range.start);
      return true;
    case kEventHeapAlloc:
    case kEventHeapAlignedAlloc:
      heap_.OnAlloc(tid, range.start,
                    {event.memory.bytes, event.detail != 0 ? StackOf(event, outer) : StackId::kNone,
                     event.detail != 0},
                    event.memory.header.kind == kEventHeapAlignedAlloc);
      return true;
    case kEventHeapResize:
      heap_.OnResize(tid, range.start);
      return true;
    case kEventHeapFree:
      heap_.OnFree(tid, range.start);
      return true;
    case kEventTensorAlloc:
    case kEventAllocResult:
      heap_.OnTensor(tid, range.start);
      return false;
    default:
      return false;
  }
}

void HostTranslator::OnLoss() {
  resident_.OnLoss();
  heap_.OnLoss();
}

}  // namespace torchtrace
