#include "core/work_log.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "core/support.h"

namespace cuda_stand_in {
namespace {

struct WorkLog {
  std::mutex mutex;
  std::deque<LoggedWork> entries;
  uint64_t count = 0;
  bool is_kept = true;
};

}  // namespace

void LogWork(const Work& work) {
  auto& log = Immortal<WorkLog>();
  const std::lock_guard lock(log.mutex);
  if (log.is_kept) log.entries.push_back({log.count, work});
  ++log.count;
}

void KeepWorkLog(bool keep) {
  auto& log = Immortal<WorkLog>();
  const std::lock_guard lock(log.mutex);
  log.is_kept = keep;
}

uint64_t WorkCount() {
  auto& log = Immortal<WorkLog>();
  const std::lock_guard lock(log.mutex);
  return log.count;
}

std::optional<LoggedWork> FirstLoggedWorkFrom(uint64_t number) {
  auto& log = Immortal<WorkLog>();
  const std::lock_guard lock(log.mutex);
  const auto found = std::partition_point(log.entries.begin(), log.entries.end(),
                                          [&](const auto& entry) { return entry.number < number; });
  return found == log.entries.end() ? std::nullopt : std::optional(*found);
}

}  // namespace cuda_stand_in
