// What the agent's recorder writes and its HTTP server reads, each on its own thread.
#pragma once

#include <memory>
#include <mutex>
#include "analysis/monitor.h"
#include "output/metrics.h"

namespace torchtrace {

struct AgentState {
  std::mutex mutex;  // For the rest, and for every Monitor that it has ever had.
  // Each recording has its own. A profile that is being taken keeps the one that it began with.
  std::shared_ptr<Monitor> monitor;
  AgentFigures figures;
};

}  // namespace torchtrace
