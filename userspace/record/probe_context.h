// What all the processes of one recording share.
#pragma once

#include <string>

#include "capture/interner.h"
#include "capture/records.h"
#include "record/event_pump.h"
#include "record/inspector.h"
#include "record/link_closer.h"
#include "record/notices.h"
#include "record/pacer.h"
#include "record/plan_cache.h"
#include "record/probe_programs.h"

namespace torchtrace {

struct ProbeOptions {
  std::optional<double> budget;  // A share of the job's time. Nothing for an exact recording.
  std::string step_on;
  bool traces_heap = false;
  // Paths of the CUPTI shim. At most one is given.
  std::string shim_to_inject;
  std::string shim_of_command;  // The driver will load it.
  bool finalizes_cupti = false;

  bool allows_uprobes() const { return budget != 0; }
};

struct ProbeContext {
  ProbePrograms& programs;
  LinkCloser& closer;
  RecordSink& sink;
  ProbeOptions options;
  Nanos trap_cost = 0;
  double job_load = 0;  // The processors that all its processes have used of late.
  bool is_sampling = false;
  Pacer pacer{options.budget, programs, closer};
  Interner names{sink};
  CallTable calls;
  PlanCache plans{names, calls};
  Notices notices{sink};
  EventTranslator translator{sink, names, calls, notices, {options.budget, options.step_on}};
  EventPump pump{programs, translator};
  Inspector inspector{translator, pump, sink, notices};
};

}  // namespace torchtrace
