// One report from those of a job's captures. It keeps the sums and the ranks' profiles, and lets go
// of the rest of each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report.h"
#include "base/status.h"

namespace torchtrace {

class ReportMerger {
 public:
  // `has_job_steps` says that the reports have the job's step numbers already.
  explicit ReportMerger(bool has_job_steps = false) : has_job_steps_(has_job_steps) {}

  // `capture` must rise from call to call. An error if it is certainly of another job.
  absl::Status Add(size_t capture, const std::string& file, Report report);

  bool empty() const { return captures_ == 0; }
  Report Finish() &&;

 private:
  struct MergedRow {
    OpRow row;
    std::map<std::string, std::pair<Nanos, SourceLine>> top_lines;
  };
  // Rows of a process or a thread stay apart by capture, since machines reuse PIDs.
  using MergedRows = std::map<std::pair<OpRowKey, size_t>, MergedRow>;
  struct Warning {
    std::string first_file;
    size_t files = 0;
  };

  absl::Status CheckWorldSize(const std::string& file, const RankReport& ranks);
  static void AddRows(std::vector<OpRow> rows, size_t owner, MergedRows& merged);
  static std::vector<OpRow> FinishRows(MergedRows merged);
  void AddCoverage(const std::string& file, const Report& report);
  void AddTime(TimeReport time);
  void AddGpu(GpuReport gpu);
  void AddFindings(const std::string& file, Report& report);
  void TakeSteps(size_t capture, Report& report);
  void RenumberSteps();

  bool has_job_steps_;
  size_t captures_ = 0;
  Report sum_;
  MergedRows ops_;
  MergedRows partial_ops_;
  std::map<std::pair<std::string, Activity>, OutsideRow> outside_ops_;
  std::map<std::string, std::pair<KernelRow, Nanos>> kernels_;  // With the most of one capture.
  std::map<std::string, Finding> findings_;                     // By kind.
  std::map<std::string, Warning> warnings_;
  std::vector<RankProfile> profiles_;
  std::optional<std::pair<uint32_t, std::string>> world_size_;  // And the file that gave it.
  // The capture whose steps are shown, and the shifts that its own ranks gave them.
  std::optional<std::pair<size_t, StepShifts>> source_of_steps_;
};

}  // namespace torchtrace
