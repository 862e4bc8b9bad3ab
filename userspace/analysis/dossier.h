// Every analysis of one capture, cut to a size that does not grow with the capture's length.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/excerpt.h"
#include "analysis/holders.h"
#include "analysis/memory_report.h"
#include "analysis/op_details.h"

namespace torchtrace {

struct Dossier {
  Report report;  // Its rows have the longest first.
  // Of all rows, those that were cut included. Only the counts and the self usage are set.
  OpRow whole_calls;
  OpRow partial_calls;
  AllDetails details;
  std::map<std::string_view, Nanos> phases;
  std::map<Metric, CallTree> trees;  // Those that are not empty.
  MemoryReport memory;
  Holdings holdings;
  std::vector<Excerpt> excerpts;
  std::vector<std::string> left_out;  // What was cut, such as "12 more ops".
};

// It reads the capture four times.
absl::StatusOr<Dossier> BuildDossier(const Survey& survey, CaptureSource source);

}  // namespace torchtrace
