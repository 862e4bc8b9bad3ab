// What all the processes of one recording share.
#pragma once

#include <algorithm>
#include <string>

#include "capture/interner.h"
#include "capture/records.h"
#include "record/event_pump.h"
#include "record/inspector.h"
#include "record/job_demand.h"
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
  // It has no end, so it takes its time over whatever costs the machine, and keeps less.
  bool is_agent = false;

  bool allows_uprobes() const { return budget != 0; }
  // A small budget does not pay for a window in three seconds, and an agent has time to save up.
  Nanos budget_span() const {
    constexpr double kWindowsWorth = 0.15 * kSecond;
    constexpr double kSmallestBudget = 0.0001;
    if (!is_agent) return kBudgetSpan;
    const double span = kWindowsWorth / std::max(budget.value_or(1), kSmallestBudget);
    return std::max(kBudgetSpan, static_cast<Nanos>(span));
  }
};

struct ProbeContext {
  ProbePrograms& programs;
  LinkCloser& closer;
  RecordSink& sink;
  ProbeOptions options;
  Nanos trap_cost = 0;
  JobDemand demand;
  bool is_sampling = false;
  Pacer pacer{options.budget, options.budget_span(), programs, closer};
  Interner names{sink};
  CallTable calls;
  PlanCache plans{names, calls};
  Notices notices{sink};
  EventTranslator translator{sink, names, calls, notices, {options.budget, options.step_on}};
  EventPump pump{programs, translator};
  Inspector inspector{translator, pump, sink, notices};
};

}  // namespace torchtrace
