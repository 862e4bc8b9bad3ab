// The report's part on GPUs.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "analysis/report.h"
#include "output/json_writer.h"

namespace torchtrace {

inline constexpr std::string_view kHowToGetKernelTimes =
    "Record with --inject, or start the job with `torchtrace -- COMMAND`.";

// Empty if the job made no use of a GPU.
std::string FormatGpuText(const Report& report, size_t rows, size_t width);

// The member "gpu", if the job made use of one.
void WriteGpu(JsonWriter& json, const Report& report, size_t rows);

}  // namespace torchtrace
