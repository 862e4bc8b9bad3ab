// Adds up resident bytes by part, as a walk through each mapping says what lies where.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "target/breakdown.h"

namespace torchtrace {

class PageTally {
 public:
  struct Amount {
    double pss = 0;
    double rss = 0;
  };

  // The request must outlive it.
  explicit PageTally(const BreakdownRequest& request);

  // Whether the kernel's totals for the mapping will not do.
  bool NeedsPagesOf(const Mapping& mapping) const;
  void AddWhole(const Mapping& mapping, Part part);

  // Ranges must come in order of address, each within the mapping that was last begun.
  void Begin(const Mapping& mapping, const PageMap& pages);
  Amount Add(Range range, Part part);
  // The request's tensors within the range count as such, and not in the result.
  Amount AddAroundTensors(Range range, Part part);

  const RangeSet& resident() const { return resident_; }

  // `kernel_pss` is the kernel's total. What the parts lack of it is unexplained.
  MeasuredBreakdown Finish(uint64_t kernel_pss) &&;

 private:
  void AddToLists(Range range, Part part, double weight);

  const BreakdownRequest& request_;
  ByPart<double> pss_;
  ByPart<double> rss_;
  double inherited_ = 0;
  std::vector<std::vector<ByPart<float>>> lists_;
  std::vector<size_t> list_cursors_;
  // Of the current mapping.
  RangeSet resident_;
  std::vector<PageRun> runs_;
  size_t run_cursor_ = 0;
  Amount shared_weight_;
};

}  // namespace torchtrace
