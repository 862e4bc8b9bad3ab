#include "capture/limits.h"

#include <fmt/format.h>

#include <utility>

#include "capture/definitions.h"
#include "capture/record_schema.h"

namespace torchtrace {
namespace {

constexpr size_t kBytesToKeepAny = 128;

absl::Status OverLimit(std::string_view amount, std::string_view what) {
  return Problem(
      absl::StatusCode::kResourceExhausted,
      fmt::format("the capture has more than {} {}", amount, what),
      "torchtrace does not write such a file. Check where it came from, or record again.");
}

}  // namespace

absl::Status ContentMeter::Count(const Record& record) {
  std::visit(Overloaded{
                 [&](const ProcessStart& start) { tids_.try_emplace(start.process); },
                 [&](const ProcessEnd& end) { Forget(end.process); },
                 [&](const ThreadEnd& end) {
                   const auto process = tids_.find(end.thread.process);
                   if (process != tids_.end())
                     live_threads_ -= process->second.erase(end.thread.tid);
                   last_thread_ = {};
                 },
                 [&](const Notice& notice) { notices_.insert(notice.text); },
                 [&](const FileGap&) {
                   tids_.clear();
                   live_threads_ = 0;
                   last_thread_ = {};
                 },
                 [&]<typename R>(const R& typed) {
                   if constexpr (kIsDefinition<R>) this->CountDefinition(typed);
                   if constexpr (requires { typed.thread; }) this->CountThread(typed.thread);
                 },
             },
             record);
  if (definition_bytes_ > limits_.definition_bytes)
    return OverLimit(FormatBytes(limits_.definition_bytes), "of names, stacks and shapes");
  if (tids_.size() > limits_.live_processes)
    return OverLimit(FormatCount(limits_.live_processes), "processes at once");
  if (live_threads_ > limits_.live_threads)
    return OverLimit(FormatCount(limits_.live_threads), "threads at once");
  if (notices_.size() > limits_.notices) return OverLimit(FormatCount(limits_.notices), "warnings");
  return absl::OkStatus();
}

template <typename Definition>
void ContentMeter::CountDefinition(const Definition& definition) {
  const uint64_t key =
      uint64_t{kRecordTag<Definition>} << 32 | static_cast<uint32_t>(definition.id);
  if (!definitions_.insert(key).second) return;
  definition_bytes_ += kBytesToKeepAny;
  if constexpr (std::is_same_v<Definition, Name>) definition_bytes_ += definition.text.size();
  if constexpr (std::is_same_v<Definition, Inputs>) {
    for (const Argument& argument : definition.arguments)
      definition_bytes_ += sizeof argument + argument.values.size() * sizeof(int64_t);
  }
}

void ContentMeter::CountThread(ThreadId thread) {
  if (std::exchange(last_thread_, thread) == thread) return;
  if (tids_[thread.process].insert(thread.tid).second) ++live_threads_;
}

void ContentMeter::Forget(ProcessId process) {
  if (const auto tids = tids_.extract(process)) live_threads_ -= tids.mapped().size();
  last_thread_ = {};
}

}  // namespace torchtrace
