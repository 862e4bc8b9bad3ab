// Chooses the stretches of a recording that are worth a timeline. Under a budget most steps have no
// calls, so it must first learn which do.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/query.h"

namespace torchtrace {

struct ExcerptChoice {
  enum class Role : uint8_t {
    kTypicalStep,
    kSlowestStep,
    kSlowestTracedStep,  // Where the slowest of all was not traced throughout.
    kLongestWindow,      // Where no step was.
    kBusiestSecond,      // This and the next are for a job with no steps.
    kWholeRecording
  };

  Role role = Role::kTypicalStep;
  Nanos begin = 0;
  Nanos end = 0;
  std::optional<uint64_t> step;
  Nanos traced = 0;  // Of its time, that in which the lead's calls were seen.
};

class ExcerptChooser final : public RecordSink, private CallObserver {
 public:
  // It must outlive this.
  explicit ExcerptChooser(const Survey& survey);

  void Consume(const Record& record) override;

  std::vector<ExcerptChoice> Choose() const;

 private:
  void OnCall(const Call& call, Callers callers) override;
  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window) override;
  void OnSource(const SourceChange& change) override;
  void OnProcess(const ProcessStart& start) override;
  void OnProcessEnd(const ProcessEnd& end) override;
  void CloseWindow(Nanos time);
  ExcerptChoice Between(ExcerptChoice::Role role, Nanos begin, Nanos end) const;
  ExcerptChoice Of(ExcerptChoice::Role role, const Step& step) const;
  bool IsSeenWhole(const Step& step) const;
  // The steps that have the most to show, shortest first.
  StepList BestSeenSteps() const;
  std::optional<ExcerptChoice> LongestWindow() const;
  std::vector<ExcerptChoice> WithoutSteps() const;

  const Survey& survey_;
  const StepList& steps_;
  Replay replay_;
  ProcessId lead_;                      // With no steps, the first process.
  std::optional<Nanos> company_since_;  // When a second process was first traced.
  std::vector<bool> has_calls_;
  StepList windows_;  // The lead's. They are no steps, but lie in order as those do.
  std::optional<Nanos> open_since_;
  // By second, the time in ops that calls and that samples show.
  std::map<int64_t, std::pair<Nanos, Nanos>> op_times_;
};

}  // namespace torchtrace
