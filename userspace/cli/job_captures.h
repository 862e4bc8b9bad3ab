// The captures of one job, read one after another.
#pragma once

#include <string>
#include <vector>

#include "analysis/query.h"
#include "base/status.h"

namespace torchtrace {

// `path`'s report, as for a job that has no other.
absl::StatusOr<Report> ReadReport(const std::string& path, const Query& query);

struct JobReport {
  Report report;
  std::vector<absl::Status> left_out;  // Why, for each capture that is not in it.
};

// Steps are selected by the job's numbers. An error if no capture can be read, or if they are
// certainly of several jobs.
absl::StatusOr<JobReport> ReadJobReport(const std::vector<std::string>& paths, const Query& query);

}  // namespace torchtrace
