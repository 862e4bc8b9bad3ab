// What all the processes of one recording share.
#pragma once

#include <set>
#include <string>

#include "capture/interner.h"
#include "capture/records.h"
#include "record/event_pump.h"
#include "record/link_closer.h"
#include "record/plan_cache.h"
#include "record/probe_programs.h"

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

 private:
  RecordSink& sink_;
  std::set<std::string> given_;
};

struct ProbeContext {
  ProbePrograms& programs;
  LinkCloser& closer;
  RecordSink& sink;
  Interner names{sink};
  CallTable calls;
  PlanCache plans{names, calls};
  Notices notices{sink};
  EventTranslator translator{sink, names, calls};
  EventPump pump{programs, translator};
};

}  // namespace torchtrace
