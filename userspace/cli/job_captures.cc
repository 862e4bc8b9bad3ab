#include "cli/job_captures.h"

#include "analysis/report_merger.h"
#include "cli/capture_file.h"

namespace torchtrace {
namespace {

// `lined_up` is given if an earlier reading has found the job's step numbers.
absl::StatusOr<JobReport> MergeCaptures(const std::vector<std::string>& paths, Query query,
                                        const RankReport* lined_up) {
  ReportMerger merger(lined_up != nullptr);
  std::vector<absl::Status> left_out;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (lined_up != nullptr) query.step_shifts = lined_up->StepShiftsOf(i);
    absl::StatusOr<Report> report = ReadReport(paths[i], query);
    if (report.ok()) {
      TT_RETURN_IF_ERROR(merger.Add(i, paths[i], *std::move(report)));
    } else {
      const bool names_it = CauseOf(report.status()).find(paths[i] + ':') != std::string::npos;
      left_out.push_back(names_it ? report.status() : Explain(report.status(), paths[i]));
    }
  }
  if (merger.empty()) return left_out.front();
  return JobReport{std::move(merger).Finish(), std::move(left_out)};
}

}  // namespace

absl::StatusOr<Report> ReadReport(const std::string& path, const Query& query) {
  TT_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(path));
  const auto source = [&](RecordSink& sink) { return file.Read(sink); };
  ReportBuilder builder = FirstPass(query);
  TT_RETURN_IF_ERROR(source(builder));
  return FinishReport(builder, query, source);
}

absl::StatusOr<JobReport> ReadJobReport(const std::vector<std::string>& paths, const Query& query) {
  if (!query.steps) return MergeCaptures(paths, query, nullptr);
  TT_ASSIGN_OR_RETURN(const JobReport whole,
                      MergeCaptures(paths, {.step_on = query.step_on}, nullptr));
  return MergeCaptures(paths, query, &whole.report.ranks);
}

}  // namespace torchtrace
