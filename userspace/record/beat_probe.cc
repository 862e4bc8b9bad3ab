#include "record/beat_probe.h"

#include <algorithm>
#include <cstring>
#include "base/saturating.h"
#include "record/kernel_clock.h"

namespace torchtrace {
namespace {

Sites EntriesOf(uint32_t call, const ProbePlan& plan) {
  Sites sites;
  const auto add = [&](const Site& site) {
    if (site.payload == call) sites[Probe::kBeat].push_back(site);
  };
  for (const PlannedOp& op : plan.ops) add(op.entry);
  if (const auto others = plan.sites.find(Probe::kOpEnter); others != plan.sites.end())
    std::for_each(others->second.begin(), others->second.end(), add);
  return sites;
}

}  // namespace

// Steps that are dear to count are counted only for a while after a window, to tell their length.
bool BeatProbe::IsTooDear(bool in_window) {
  constexpr double kMostShareOfBudget = 0.25;
  constexpr double kShareForAWhile = 0.04;
  const Meter& meter = context_.programs.MeterOf(id_);
  const Totals now{KernelNow(), static_cast<Nanos>(meter.beat_cost),
                   static_cast<Nanos>(meter.runnable - meter.running)};
  if (in_window) at_window_ = now;
  const Nanos wall_time = now.time - at_window_.time;
  const Nanos own_time = std::max(wall_time - (now.queued - at_window_.queued), wall_time / 8);
  const double budget = context_.options.budget.value_or(0);
  return now.cost - at_window_.cost >
         std::max(Scaled(own_time, kMostShareOfBudget * budget),
                  Scaled(context_.options.budget_span(), kShareForAWhile * budget));
}

absl::Status BeatProbe::Tend(std::span<const OpPicker> files, const Attacher& attacher,
                             bool in_window) {
  if (!context_.options.budget) return absl::OkStatus();
  ProcessTranslator& translator = context_.translator.Of(id_);
  const std::optional<BeatSite> site = translator.beat_site();
  const bool rests = IsTooDear(in_window);
  if (rests || site != site_) {
    // The old probe must be out before the new one shares its Meter.
    if (rests && !links_.empty()) {
      context_.closer.Close(std::exchange(links_, {}));
      context_.sink.Consume(SourceChange{KernelNow(), id_, Source::kBeats, false});
    }
    links_.clear();
  }
  if (!site || !links_.empty() || (site == site_ && !in_window)) return absl::OkStatus();
  context_.pump.DrainThrough(KernelNow());
  translator.ExpectBeats(*(site_ = site));
  Meter& meter = context_.programs.MeterOf(id_);
  meter.beat_hits = 0;
  meter.hits_per_beat = site->hits_per_beat;
  std::memset(meter.beat_label, 0, sizeof meter.beat_label);
  if (site->is_label) {
    context_.names.TextOf(site->marker)
        .copy(reinterpret_cast<char*>(meter.beat_label), sizeof meter.beat_label - 1);
  }
  for (const OpPicker& file : files)
    TT_RETURN_IF_ERROR(attacher.Attach(file.plan(), EntriesOf(site->call, file.plan()), links_));
  return absl::OkStatus();
}

}  // namespace torchtrace
