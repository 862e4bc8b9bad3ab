#include "cli/rank_export.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "cli/capture_file.h"
#include "cli/console.h"
#include "cli/export_target.h"
#include "cli/job_captures.h"

namespace torchtrace {
namespace {

// Readers take one trace for each rank, and would drop the others without a word.
absl::Status CheckOneOfEachRank(const std::vector<std::string>& paths, const RankReport& ranks) {
  constexpr std::string_view kOneOfEach = "Give one capture of each rank of one job.";
  std::vector<bool> has_rank(paths.size());
  const RankRow* previous = nullptr;
  for (const RankRow& row : ranks.rows) {
    if (previous != nullptr && previous->rank == row.rank &&
        previous->profile.capture != row.profile.capture) {
      return Problem(absl::StatusCode::kInvalidArgument,
                     fmt::format("rank {} is in both {} and {}", row.rank, previous->profile.file,
                                 row.profile.file),
                     kOneOfEach);
    }
    previous = &row;
    has_rank[row.profile.capture] = true;
  }
  const auto without = std::find(has_rank.begin(), has_rank.end(), false);
  if (without == has_rank.end()) return absl::OkStatus();
  return Problem(absl::StatusCode::kInvalidArgument,
                 fmt::format("no process in {} has a rank or ran a collective",
                             paths[without - has_rank.begin()]),
                 kOneOfEach);
}

// The moment from which every trace counts: when the first rank was first seen.
struct JobOrigin {
  Nanos time = std::numeric_limits<Nanos>::max();  // By the reference's clock.
  Nanos epoch = 0;

  explicit JobOrigin(const RankReport& ranks) {
    for (const RankRow& row : ranks.rows) {
      if (row.alignment == Alignment::kSameCapture) epoch = row.profile.epoch;
      if (row.alignment != Alignment::kNone)
        time = std::min(time, row.profile.process.time + row.offset);
    }
  }

  // A capture that could not be lined up starts there too.
  void ApplyTo(CaptureInfo& info, const RankRow& row) const {
    info.time = row.alignment != Alignment::kNone ? time - row.offset : row.profile.process.time;
    info.wall_clock = time + epoch;
  }
};

absl::StatusOr<size_t> ExportCapture(const ExportCommand& command, const std::string& path,
                                     size_t capture, const RankReport& job) {
  TT_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(path));
  const auto source = [&](RecordSink& sink) { return file.Read(sink); };
  Query query = command.query;
  query.step_shifts = job.StepShiftsOf(capture);
  absl::StatusOr<Survey> survey = SurveyCapture(query, source);
  if (!survey.ok()) return Explain(survey.status(), path);
  survey->ranks.clear();
  survey->world_size = job.world_size;
  const JobOrigin origin(job);
  for (const RankRow& row : job.rows) {
    if (row.profile.capture != capture) continue;
    survey->ranks[row.profile.process.process] = row.rank;
    origin.ApplyTo(survey->coverage.info, row);
  }
  return WriteTensorboardTraces(*survey, source, [&](const std::string& name) {
    return CreateTraceFile(command.output, name);
  });
}

}  // namespace

absl::StatusOr<int> ExportRanks(const ExportCommand& command) {
  std::vector<std::string> paths = {command.file};
  paths.insert(paths.end(), command.other_ranks.begin(), command.other_ranks.end());
  TT_ASSIGN_OR_RETURN(const JobReport job,
                      ReadJobReport(paths, {.step_on = command.query.step_on}));
  if (!job.left_out.empty()) return job.left_out.front();
  TT_RETURN_IF_ERROR(CheckOneOfEachRank(paths, job.report.ranks));
  SayExportWarnings(job.report.coverage);
  size_t traces = 0;
  int status = kExitDone;
  for (size_t i = 0; i < paths.size(); ++i) {
    const absl::StatusOr<size_t> written = ExportCapture(command, paths[i], i, job.report.ranks);
    traces += written.value_or(0);
    if (written.value_or(0) > 0) continue;
    SayError(written.ok() ? Problem(absl::StatusCode::kFailedPrecondition,
                                    fmt::format("nothing to export: {} has no calls", paths[i]),
                                    "Record while the job works, with a budget above 0.")
                          : written.status());
    status = kExitFailed;
  }
  if (traces > 0)
    Say(fmt::format("wrote {} in {}", FormatCountOf(traces, "trace"), command.output));
  return status;
}

}  // namespace torchtrace
