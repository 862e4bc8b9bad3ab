#include "record/event_translator.h"

#include <utility>

#include "record/ring.h"

namespace torchtrace {
namespace {

// Bounds the tracer's memory. A block beyond these is freed with no size, which is reported.
constexpr size_t kMaxTrackedBlocks = 1'000'000;

}  // namespace

void EventTranslator::Admit(ProcessId process, Nanos time) { processes_[process].admitted = time; }

void EventTranslator::Dismiss(ProcessId process) {
  if (const auto node = processes_.extract(process)) {
    tracked_blocks_ -= node.mapped().block_sizes.size();
  }
}

void EventTranslator::Translate(std::string_view event) {
  const auto header = EventAs<EventHeader>(event);
  const auto time = static_cast<Nanos>(header.time);
  NoteLosses(header.losses, time);
  NoteQuiet(time);
  const ThreadId id{static_cast<ProcessId>(header.process), header.tid};
  const auto found = processes_.find(id.process);
  if (found == processes_.end() || time < found->second.admitted) return;
  ++event_count_;
  Process& process = found->second;
  const Origin origin{time, id, process, process.threads[id.tid]};
  switch (header.kind) {
    case kEventOpEnter:
      OnEnter(origin, EventAs<CallEvent>(event));
      break;
    case kEventOpExit:
      OnExit(origin, EventAs<CallEvent>(event));
      break;
    case kEventCatch:
      // The catching frame calls __cxa_begin_catch from where it called what threw.
      Unwind(origin, EventAs<CallEvent>(event).stack_pointer + 1, Ending::kThrew);
      break;
    case kEventTensorAlloc:
      OnAlloc(origin, EventAs<MemoryEvent>(event).address, EventAs<MemoryEvent>(event).bytes);
      break;
    case kEventTensorFree:
      OnFree(origin, EventAs<MemoryEvent>(event).address);
      break;
    case kEventAllocRequest:
      origin.thread.requested_bytes = EventAs<MemoryEvent>(event).bytes;
      break;
    case kEventAllocResult:
      OnAlloc(origin, EventAs<MemoryEvent>(event).address,
              std::exchange(origin.thread.requested_bytes, 0));
      break;
    case kEventThreadExit:
      process.threads.erase(id.tid);
      return sink_.Consume(ThreadEnd{time, id});
    default:
      break;
  }
  origin.thread.last_time = time;
}

void EventTranslator::NoteLosses(uint32_t total, Nanos time) {
  // The count wraps, and an event that waited for its place in the ring carries an old one.
  const auto newly_lost = static_cast<int32_t>(total - losses_);
  if (newly_lost <= 0) return;
  losses_ = total;
  const Nanos since = std::min(last_time_, time);
  sink_.Consume(
      Loss{.time = time, .duration = time - since, .events = static_cast<uint64_t>(newly_lost)});
  NoteQuiet(time);
  // A lost free and a lost allocation may have given any address a new size.
  for (auto& [id, process] : processes_) process = {.admitted = process.admitted};
  tracked_blocks_ = 0;
}

void EventTranslator::OnEnter(const Origin& origin, const CallEvent& event) {
  Unwind(origin, event.stack_pointer + 1, Ending::kUnseen);
  if (origin.thread.frames.size() >= kMaxCallDepth) return;
  const auto name = static_cast<NameId>(event.name);
  origin.thread.frames.push_back({event.stack_pointer, name});
  sink_.Consume(
      OpEnter{.time = origin.time, .thread = origin.id, .name = name, .id = ++last_op_id_});
}

void EventTranslator::OnExit(const Origin& origin, const CallEvent& event) {
  Unwind(origin, event.stack_pointer, Ending::kUnseen);
  std::vector<Frame>& frames = origin.thread.frames;
  const auto name = static_cast<NameId>(event.name);
  if (frames.empty()) {
    sink_.Consume(OrphanExit{.time = origin.time, .thread = origin.id, .name = name});
  } else if (frames.back().name == name) {
    frames.pop_back();
    sink_.Consume(OpExit{.time = origin.time, .thread = origin.id});
  }
}

void EventTranslator::Unwind(const Origin& origin, uint64_t limit, Ending ending) {
  std::vector<Frame>& frames = origin.thread.frames;
  // A call whose end was not seen is only known to have lasted until the thread's previous event.
  const Nanos time = ending == Ending::kUnseen ? origin.thread.last_time : origin.time;
  for (; !frames.empty() && frames.back().stack_pointer < limit; frames.pop_back()) {
    sink_.Consume(OpExit{.time = time, .thread = origin.id, .ending = ending});
  }
}

void EventTranslator::OnAlloc(const Origin& origin, uint64_t address, uint64_t bytes) {
  if (address == 0 || bytes == 0) return;
  auto& sizes = origin.process.block_sizes;
  tracked_blocks_ -= sizes.erase(address);
  if (tracked_blocks_ < kMaxTrackedBlocks) {
    sizes.emplace(address, bytes);
    ++tracked_blocks_;
  }
  sink_.Consume(TensorAlloc{origin.time, origin.id, address, bytes});
}

void EventTranslator::OnFree(const Origin& origin, uint64_t address) {
  auto& sizes = origin.process.block_sizes;
  const auto block = sizes.extract(address);
  if (block) --tracked_blocks_;
  // A hash map never gives memory back by itself.
  if (sizes.capacity() > 4096 && sizes.size() < sizes.capacity() / 8) sizes.rehash(0);
  sink_.Consume(TensorFree{origin.time, origin.id, address, block ? block.mapped() : 0});
}

}  // namespace torchtrace
