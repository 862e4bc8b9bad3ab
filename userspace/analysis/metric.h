// What gives a stack its weight in an export.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/call.h"
#include "base/status.h"

namespace torchtrace {

enum class Metric { kCpu, kAllocated, kPeak, kLive };

// Whether it is of what was alive at one moment, and not of what calls did.
inline bool IsLevel(Metric metric) { return metric == Metric::kPeak || metric == Metric::kLive; }

// kNotFound for a metric that no capture has data for, and kInvalidArgument for any other word.
absl::StatusOr<Metric> ParseMetric(std::string_view text);

// Nanoseconds or bytes.
uint64_t AmountOf(const Usage& usage, Metric metric);
std::string FormatAmount(uint64_t amount, Metric metric);

}  // namespace torchtrace
