// Measures what each resident page of a process holds, by reading its memory.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ranges.h"
#include "base/status.h"
#include "capture/host.h"
#include "target/address_space.h"
#include "target/heap_scan.h"
#include "target/process_layout.h"

namespace torchtrace {

struct BreakdownRequest {
  RangeSet tensors;
  // Ranges whose contents are wanted one by one. Within a list they are in order, and apart.
  std::vector<std::vector<Range>> lists;
};

// A large block of malloc's that was counted as other live heap.
struct LargeBlock {
  uint64_t address = 0;  // That which a tensor in it would have.
  uint64_t pss = 0;
  uint64_t rss = 0;
};

struct MeasuredBreakdown {
  Breakdown breakdown;
  std::vector<std::vector<ByPart<float>>> lists;  // Resident bytes, for the request's.
  // In a running job some are tensors that were made after the request.
  std::vector<LargeBlock> large_blocks;
};

absl::StatusOr<MeasuredBreakdown> MeasureBreakdown(AddressSpace& space, const TargetInfo& target,
                                                   const BreakdownRequest& request,
                                                   HeapScan::StopCondition should_stop);

}  // namespace torchtrace
