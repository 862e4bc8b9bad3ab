// Finds steps in a job that does not mark them. Which kind of boundary is best shows only at the
// end, so it follows every kind at once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "analysis/call.h"
#include "analysis/step.h"
#include "analysis/step_series.h"
#include "capture/definitions.h"

namespace torchtrace {

// The labels that PyTorch itself puts around these.
inline constexpr std::string_view kOptimizerLabel = "Optimizer.step#";
inline constexpr std::string_view kDataLoaderLabel = "enumerate(DataLoader)#";

struct StepFinderOptions {
  std::string step_on;  // Overrides the capture's own.
  // Keep every step, and not just statistics. A capture with a schedule always does.
  bool keep_steps = false;
};

struct FoundSteps {
  StepSummary summary;  // Of the lead: the process with the best source, and then the most steps.
  ProcessId lead = ProcessId::kNone;
  uint32_t lead_thread = 0;
  StepList recent;                           // The lead's last steps.
  std::map<ProcessId, StepList> by_process;  // Those with the lead's source, if steps were kept.
};

class StepFinder {
 public:
  StepFinder(const Definitions& definitions, StepFinderOptions options)
      : definitions_(definitions), options_(std::move(options)) {}

  void OnCaptureInfo(const CaptureInfo& info);
  void OnEnter(const OpEnter& enter, Callers callers);
  void OnCall(const Call& call, Callers callers);
  void OnGap();
  void OnGap(ProcessId id);
  // `step` is the one that the beat ends, if its beginning is known.
  void OnBeat(const Beat& beat, const std::optional<Step>& step);
  // Returns its own steps, whichever process leads.
  ProcessSteps OnProcessEnd(ProcessId id, const Scaling& scaling = {});

  // Whether the job has certainly made that many steps, by the source that will be chosen.
  bool HasMade(uint64_t steps) const;

  // Complete once every process has ended.
  FoundSteps Result() const;

 private:
  struct Candidate {
    StepSeries series;
    NameId marker = NameId::kNone;
    uint32_t thread = 0;
    uint64_t ops = 0;  // For a module, those in its calls.
  };
  // Modules are told apart by name.
  using CandidateKey = std::pair<StepSource, NameId>;
  struct Process {
    std::map<CandidateKey, Candidate> candidates;
    // For a process that is traced in windows, these stand for the candidates.
    std::optional<std::pair<StepSource, Candidate>> beats;
    Scaling scaling;
    Work work;
    std::optional<Nanos> first_op;
    Nanos last_op_end = 0;
    Candidate* current_module = nullptr;
    bool runs_backward = false;
    // Where the latest optimizer step was called, and the ops up to its end.
    ContextId optimizer_context = ContextId::kNone;
    uint64_t ops_at_optimizer_end = 0;
    bool optimizer_follows_another = false;
  };
  struct Choice {
    StepSource source = StepSource::kNone;
    const Candidate* candidate = nullptr;
  };

  Candidate& CandidateOf(Process& process, StepSource source, NameId marker, uint32_t thread) const;
  bool IsOutermostLabel(const OpEnter& enter, Callers callers, std::string_view prefix) const;
  Choice Choose(const Process& process) const;
  ProcessSteps OwnSteps(const Process& process) const;
  bool GoesByBeats(const Process& process) const;
  std::pair<ProcessId, Choice> ChooseLead() const;

  const Definitions& definitions_;
  StepFinderOptions options_;
  std::map<ProcessId, Process> processes_;
};

}  // namespace torchtrace
