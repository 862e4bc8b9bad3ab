#include "target/page_tally.h"

#include <algorithm>
#include <cmath>

#include "analysis/part.h"

namespace torchtrace {
namespace {

Range Overlap(Range a, Range b) { return {std::max(a.start, b.start), std::min(a.end, b.end)}; }

}  // namespace

PageTally::PageTally(const BreakdownRequest& request)
    : request_(request), list_cursors_(request.lists.size()) {
  for (const std::vector<Range>& list : request.lists) lists_.emplace_back(list.size());
}

bool PageTally::NeedsPagesOf(const Mapping& mapping) const {
  const auto overlaps = [&](const std::vector<Range>& list) {
    const auto next = std::partition_point(list.begin(), list.end(),
                                           [&](Range range) { return range.end <= mapping.start; });
    return next != list.end() && next->start < mapping.end;
  };
  return mapping.is_anonymous() || request_.tensors.Overlaps(mapping.range()) ||
         std::any_of(request_.lists.begin(), request_.lists.end(), overlaps);
}

void PageTally::AddWhole(const Mapping& mapping, Part part) {
  pss_[part] += static_cast<double>(mapping.usage.pss);
  rss_[part] += static_cast<double>(mapping.usage.rss);
}

void PageTally::Begin(const Mapping& mapping, const PageMap& pages) {
  runs_ = pages.Resident(mapping.range());
  run_cursor_ = 0;
  resident_ = {};
  double shared = 0;
  for (const PageRun& run : runs_) {
    resident_.Add(run.range);
    if (!run.is_exclusive) shared += static_cast<double>(run.range.size());
  }
  // The page map does not say among how many a page is shared, so the mapping's average stands for
  // each. The zero page is shared too, and counts for nothing.
  const MappingUsage& usage = mapping.usage;
  const auto weight = [&](uint64_t total) {
    const auto of_shared = static_cast<double>(total - std::min(total, usage.exclusive));
    return shared > 0 ? std::min(of_shared / shared, 1.0) : 0;
  };
  shared_weight_ = {weight(usage.pss), weight(usage.rss)};
  if (mapping.is_anonymous()) inherited_ += shared * shared_weight_.rss;
}

PageTally::Amount PageTally::Add(Range range, Part part) {
  Amount amount;
  if (range.end <= range.start) return amount;
  while (run_cursor_ < runs_.size() && runs_[run_cursor_].range.end <= range.start) ++run_cursor_;
  for (size_t i = run_cursor_; i < runs_.size() && runs_[i].range.start < range.end; ++i) {
    const Range overlap = Overlap(runs_[i].range, range);
    const Amount weight = runs_[i].is_exclusive ? Amount{1, 1} : shared_weight_;
    amount.pss += weight.pss * static_cast<double>(overlap.size());
    amount.rss += weight.rss * static_cast<double>(overlap.size());
    AddToLists(overlap, part, weight.rss);
  }
  pss_[part] += amount.pss;
  rss_[part] += amount.rss;
  return amount;
}

PageTally::Amount PageTally::AddAroundTensors(Range range, Part part) {
  Amount amount;
  const auto add_up_to = [&](uint64_t end) {
    const Amount added = Add({range.start, end}, part);
    amount = {amount.pss + added.pss, amount.rss + added.rss};
  };
  for (const Range tensor : request_.tensors.Inside(range)) {
    add_up_to(tensor.start);
    Add(tensor, Part::kTensors);
    range.start = tensor.end;
  }
  add_up_to(range.end);
  return amount;
}

void PageTally::AddToLists(Range range, Part part, double weight) {
  for (size_t number = 0; number < lists_.size(); ++number) {
    const std::vector<Range>& list = request_.lists[number];
    size_t& cursor = list_cursors_[number];
    while (cursor < list.size() && list[cursor].end <= range.start) ++cursor;
    for (size_t i = cursor; i < list.size() && list[i].start < range.end; ++i) {
      lists_[number][i][part] +=
          static_cast<float>(weight * static_cast<double>(Overlap(list[i], range).size()));
    }
  }
}

MeasuredBreakdown PageTally::Finish(uint64_t kernel_pss) && {
  MeasuredBreakdown measured{.lists = std::move(lists_)};
  Breakdown& breakdown = measured.breakdown;
  for (const PartName& name : kParts) {
    breakdown.pss[name.part] = std::llround(pss_[name.part]);
    breakdown.rss[name.part] = std::llround(rss_[name.part]);
  }
  breakdown.pss[Part::kUnexplained] += kernel_pss - std::min(kernel_pss, TotalOf(breakdown.pss));
  breakdown.inherited_bytes = std::llround(inherited_);
  return measured;
}

}  // namespace torchtrace
