#include "record/array_probes.h"

#include <utility>

namespace torchtrace {

absl::Status ArrayProbes::Attach(const ProbePlan& plan, const Attacher& attacher) {
  return are_dear_ ? absl::OkStatus() : attacher.Attach(plan, plan.arrays, links_);
}

void ArrayProbes::Tend(Nanos now) {
  constexpr double kMostShareOfBudget = 0.15;
  if (are_dear_) return;
  const uint64_t hits = context_.programs.MeterOf(id_).array_hits;
  costs_.Add(now, 2 * context_.trap_cost * static_cast<Nanos>(hits - std::exchange(hits_, hits)));
  are_dear_ = static_cast<double>(costs_.Sum(now)) >
              kMostShareOfBudget * context_.options.budget.value_or(0) * kBudgetSpan;
  if (!are_dear_) return;
  LinkGroups links;
  links[LinkGroup::kOps] = std::exchange(links_, {});
  context_.pacer.Keep(id_, std::move(links));
}

}  // namespace torchtrace
