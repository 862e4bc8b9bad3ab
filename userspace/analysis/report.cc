#include "analysis/report.h"

#include <algorithm>

namespace torchtrace {

void ReportBuilder::OnCall(const Call& call) {
  const uint32_t weight = call.enter.weight;
  OpRow& row = (call.whole ? whole_ : partial_)[call.enter.name];
  row.count += weight;
  row.exceptions += call.threw ? weight : 0;
  row.total += call.total * weight;
  row.self += call.self * weight;
  estimated_ |= weight != 1;
}

void ReportBuilder::OnOutsideOps(ThreadId /*thread*/, const Usage& usage) { outside_ops_ += usage; }

Report ReportBuilder::Build() const {
  Report report{.ops = Named(whole_),
                .partial_ops = Named(partial_),
                .outside_ops = outside_ops_,
                .estimated = estimated_,
                .coverage = replay_.coverage()};
  report.outside_ops.time = report.coverage.time.outside_ops;
  return report;
}

std::vector<OpRow> ReportBuilder::Named(const Rows& rows) const {
  std::vector<OpRow> named;
  named.reserve(rows.size());
  for (const auto& [name, row] : rows) named.emplace_back(row).name = replay_.names().TextOf(name);
  std::sort(named.begin(), named.end(),
            [](const OpRow& a, const OpRow& b) { return a.name < b.name; });
  return named;
}

}  // namespace torchtrace
