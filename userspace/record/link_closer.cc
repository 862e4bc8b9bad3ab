#include "record/link_closer.h"

#include <sys/resource.h>

namespace torchtrace {

LinkCloser::~LinkCloser() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void LinkCloser::Close(Link link) {
  // They mostly sleep, and closes that wait at the same time share one wait.
  constexpr size_t kMaxWorkers = 48;
  {
    const std::lock_guard lock(mutex_);
    links_.push_back(std::move(link));
    if (workers_.size() < kMaxWorkers) workers_.emplace_back([this] { Work(); });
  }
  changed_.notify_one();
}

void LinkCloser::Close(Links links) {
  // What went in last fires most.
  for (auto link = links.rbegin(); link != links.rend(); ++link) Close(std::move(*link));
}

void LinkCloser::Work() {
  // The job pays for its probes until they are out. On Linux a priority is one thread's.
  constexpr int kUrgent = -10;
  setpriority(PRIO_PROCESS, 0, kUrgent);
  while (true) {
    Link link;  // Outlives the lock.
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return finishing_ || !links_.empty(); });
    if (links_.empty()) return;
    link = std::move(links_.front());
    links_.pop_front();
  }
}

}  // namespace torchtrace
