#pragma once

#include <unistd.h>

#include <atomic>

#include "cupti_shim/waiting.h"

namespace torchtrace::shim {

// Holds a lock for a scope, if it gets it in time. The lock's word is its holder's PID, so a forked
// child finds it free whatever the parent's threads were doing.
class ProcessLock {
 public:
  ProcessLock(std::atomic<pid_t>& word, int limit_ms)
      : word_(word), held_(WaitUntil(limit_ms, [&word, self = getpid()] {
          return word.exchange(self) != self;
        })) {}
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock() {
    if (held_) word_ = 0;
  }

  explicit operator bool() const { return held_; }

 private:
  std::atomic<pid_t>& word_;
  bool held_;
};

}  // namespace torchtrace::shim
