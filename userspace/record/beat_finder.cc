#include "record/beat_finder.h"

#include <algorithm>
#include "analysis/step_finder.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxModules = 8;
constexpr uint32_t kEnoughSteps = 2;

}  // namespace

void BeatFinder::OnEnter(uint32_t call, const OpEnter& enter) {
  const bool is_label = enter.kind == OpKind::kLabel;
  const bool is_op = calls_[call].plan.kind == kCallOp;
  const std::string_view name = names_.TextOf(enter.name);
  BeatSite site{.marker = enter.name, .call = call, .is_label = is_label};
  if (!step_on_.empty()) {
    if ((is_label || is_op) && name == step_on_) site.source = StepSource::kNamed;
  } else if (is_label && name.starts_with(kOptimizerLabel)) {
    site.source = StepSource::kOptimizer;
  } else if (is_label && name.starts_with(kDataLoaderLabel)) {
    site.source = StepSource::kDataLoader;
  }
  if (site.source != StepSource::kNone) return OnMarker(site, enter.context);
  if (enter.kind == OpKind::kBackward) marker_contexts_.clear();
  if (site_ || !step_on_.empty()) return;
  if (enter.starts_module != NameId::kNone) OnModuleStart(enter);
  if (!is_op) return;
  ++counts_[call];
  if (current_module_ != nullptr) ++current_module_->ops;
}

void BeatFinder::OnMarker(BeatSite site, ContextId context) {
  constexpr size_t kMaxOptimizers = 8;
  if (!site_ || site.source < site_->source) {
    site_ = site;
    marker_contexts_.clear();
  }
  // Optimizers of one class, each called from its own line with no backward pass between them, make
  // one step together.
  if (site.source != StepSource::kOptimizer || site.marker != site_->marker ||
      marker_contexts_.size() == kMaxOptimizers)
    return;
  marker_contexts_.insert(context);
  site_->hits_per_beat =
      std::max(site_->hits_per_beat, static_cast<uint32_t>(marker_contexts_.size()));
}

void BeatFinder::OnModuleStart(const OpEnter& enter) {
  constexpr size_t kMostPlaces = 64;
  const NameId name = enter.starts_module;
  current_module_ = nullptr;
  if (modules_.size() == kMaxModules && !modules_.contains(name)) return;
  Module& module = *(current_module_ = &modules_[name]);
  // What passes for a start in the middle of a call is at a place where none comes again.
  if (module.starts.size() >= kMostPlaces) module.starts.clear();
  const Module::Place place{enter.context, enter.name};
  ++module.starts[place];
  if (const auto last = std::exchange(module.last_start, place); last && module.starts[*last] > 1) {
    Counts step;
    for (const auto& [call, count] : counts_) {
      if (count > module.at_start[call]) step[call] = count - module.at_start[call];
    }
    if (module.steady)
      absl::erase_if(*module.steady, [&](const auto& op) { return step[op.first] != op.second; });
    if (!module.steady) module.steady = std::move(step);
    ++module.steps;
  }
  module.at_start = counts_;
  if (module.steps >= kEnoughSteps) ChooseByModule();
}

void BeatFinder::OnGap() {
  if (!site_) ChooseByModule();
  for (auto& [name, module] : modules_) module.last_start.reset();
  current_module_ = nullptr;
}

// The module that does most of the work, and of the ops that keep time with it the rarest.
void BeatFinder::ChooseByModule() {
  const auto busiest = std::max_element(modules_.begin(), modules_.end(), [](auto& a, auto& b) {
    return a.second.ops < b.second.ops;
  });
  if (busiest == modules_.end() || !busiest->second.steady) return;
  Module& module = busiest->second;
  const Counts steady = *std::exchange(module.steady, std::nullopt);
  module.steps = 0;
  const auto rarest = std::min_element(steady.begin(), steady.end(), [](auto& a, auto& b) {
    return std::pair(a.second, a.first) < std::pair(b.second, b.first);
  });
  if (rarest != steady.end())
    site_ = {StepSource::kModule, busiest->first, rarest->first, rarest->second};
}

void StepCosts::Average::Add(Nanos step_time, Nanos step_metered) {
  constexpr double kRememberedSteps = 50;
  steps = std::min(steps + 1, kRememberedSteps);
  time += (static_cast<double>(step_time) - time) / steps;
  metered += (static_cast<double>(step_metered) - metered) / steps;
}

Nanos StepCosts::OnBeat(Nanos time, Nanos queued, Nanos metered, bool in_window) {
  last_beat_ = time;
  ++beats_;
  const auto last = std::exchange(last_, std::pair(time, metered));
  if (!last) return 0;
  std::shift_right(latest_steps_.begin(), latest_steps_.end(), 1);
  latest_steps_.front() = time - last->first;
  const Nanos own_time = std::max<Nanos>(time - last->first - queued, 0);
  const Nanos cost = std::max<Nanos>(metered - last->second, 0);
  (in_window ? traced_ : untraced_).Add(own_time, cost);
  return cost;
}

StepCost StepCosts::Estimate() const {
  constexpr double kFewestSteps = 4;
  constexpr double kLeastFactor = 1.2;
  constexpr double kMostFactor = 5;
  // A smaller difference is lost in the steps' own spread.
  constexpr double kLeastShare = 0.1;
  StepCost cost{.metered = static_cast<Nanos>(traced_.metered)};
  if (std::min(traced_.steps, untraced_.steps) >= kFewestSteps &&
      traced_.metered > kLeastShare * untraced_.time) {
    cost.factor = std::clamp((traced_.time - untraced_.time + untraced_.metered) / traced_.metered,
                             kLeastFactor, kMostFactor);
  }
  return cost;
}

Rhythm StepCosts::rhythm() const {
  const auto known = std::find(latest_steps_.begin(), latest_steps_.end(), 0);
  return {last_beat_,
          *std::min_element(latest_steps_.begin(), std::max(known, latest_steps_.begin() + 1)),
          beats_};
}

}  // namespace torchtrace
