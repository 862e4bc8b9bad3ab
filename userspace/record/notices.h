#pragma once

#include <set>
#include <string>

#include "capture/records.h"

namespace torchtrace {

// Gives each notice once, and only so many.
class Notices {
 public:
  explicit Notices(RecordSink& sink) : sink_(sink) {}

  void Add(std::string text) {
    constexpr size_t kMaxNotices = 32;
    if (given_.size() == kMaxNotices) text = "There were more warnings than these.";
    if (given_.size() <= kMaxNotices && given_.insert(text).second) sink_.Consume(Notice{text});
  }

  void ForgetEvery(Nanos interval, Nanos now) {
    if (now - forgotten_at_ < interval) return;
    forgotten_at_ = now;
    given_.clear();
  }

 private:
  RecordSink& sink_;
  std::set<std::string> given_;
  Nanos forgotten_at_ = 0;
};

}  // namespace torchtrace
