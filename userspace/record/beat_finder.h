// Picks the probe that counts a process's steps between windows, from the calls seen in them, and
// learns from its beats what a step costs.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include "absl/container/flat_hash_map.h"
#include "capture/interner.h"
#include "record/call_table.h"
#include "record/governor.h"
#include "record/window_aim.h"

namespace torchtrace {

struct BeatSite {
  StepSource source = StepSource::kNone;
  NameId marker = NameId::kNone;
  uint32_t call = 0;  // Its entry gets the probe.
  uint32_t hits_per_beat = 1;
  bool is_label = false;  // Only the label named `marker` counts.

  bool operator==(const BeatSite&) const = default;
};

class BeatFinder {
 public:
  // With `step_on`, no other marker will do.
  BeatFinder(const Interner& names, const CallTable& calls, std::string step_on)
      : names_(names), calls_(calls), step_on_(std::move(step_on)) {}

  void OnEnter(uint32_t call, const OpEnter& enter);
  // Calls have gone unseen.
  void OnGap();

  // It may change for a better one.
  const std::optional<BeatSite>& site() const { return site_; }

 private:
  using Counts = absl::flat_hash_map<uint32_t, uint32_t>;  // By call.
  struct Module {
    using Place = std::pair<ContextId, NameId>;

    std::map<Place, uint32_t> starts;
    std::optional<Place> last_start;  // In this window.
    uint64_t ops = 0;
    Counts at_start;
    std::optional<Counts> steady;  // The ops that each whole step has made equally often.
    uint32_t steps = 0;
  };

  void OnMarker(BeatSite site, ContextId context);
  void OnModuleStart(const OpEnter& enter);
  void ChooseByModule();

  const Interner& names_;
  const CallTable& calls_;
  std::string step_on_;
  std::optional<BeatSite> site_;
  std::set<ContextId> marker_contexts_;
  Counts counts_;
  std::map<NameId, Module> modules_;
  Module* current_module_ = nullptr;
};

// Compares the steps in windows with those between them.
class StepCosts {
 public:
  // `metered` is the running total of the probes' Meter. Returns the step's part of it, or 0.
  Nanos OnBeat(Nanos time, Nanos queued, Nanos metered, bool in_window);
  // The next beat does not end a step that lay wholly in or out of a window.
  void OnEdge() { last_.reset(); }

  StepCost Estimate() const;
  Rhythm rhythm() const;

 private:
  // Of the latest steps.
  struct Average {
    double time = 0;
    double metered = 0;
    double steps = 0;

    void Add(Nanos step_time, Nanos step_metered);
  };

  std::optional<std::pair<Nanos, Nanos>> last_;
  Nanos last_beat_ = 0;
  uint64_t beats_ = 0;
  std::array<Nanos, 4> latest_steps_{};
  Average traced_;
  Average untraced_;
};

}  // namespace torchtrace
