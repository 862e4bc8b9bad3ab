// Closes probe links in the background. Each close waits tens of milliseconds for the kernel, in
// which the ring must still be drained and the table can already be printed.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "record/link.h"

namespace torchtrace {

class LinkCloser {
 public:
  // Returns once every link is closed.
  ~LinkCloser();

  // Any thread may call these.
  void Close(Link link);
  void Close(Links links);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Link> links_;
  bool finishing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace torchtrace
