// Finds every live tensor storage in a process by reading its memory. It uses no probe and does not
// stop the process.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/snapshot.h"
#include "base/status.h"
#include "base/units.h"
#include "target/address_space.h"
#include "target/heap_scan.h"
#include "target/process_layout.h"

namespace torchtrace {

inline constexpr Nanos kLongestCensus = 60 * kSecond;

// Each storage that it lists was alive at one and the same moment. One that lived all through the
// census is listed. An error if the layout is not known, or if it was stopped.
absl::StatusOr<TensorCensus> TakeCensus(AddressSpace& space, const TargetInfo& target,
                                        HeapScan::StopCondition should_stop);

}  // namespace torchtrace
