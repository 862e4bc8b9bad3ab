// What all the processes of one recording share.
#pragma once

#include "capture/interner.h"
#include "capture/records.h"
#include "record/event_pump.h"
#include "record/inspector.h"
#include "record/link_closer.h"
#include "record/notices.h"
#include "record/plan_cache.h"
#include "record/probe_programs.h"

namespace torchtrace {

struct ProbeContext {
  ProbePrograms& programs;
  LinkCloser& closer;
  RecordSink& sink;
  bool traces_heap = false;
  Interner names{sink};
  CallTable calls;
  PlanCache plans{names, calls};
  Notices notices{sink};
  EventTranslator translator{sink, names, calls};
  EventPump pump{programs, translator};
  Inspector inspector{translator, pump, sink, notices};
};

}  // namespace torchtrace
