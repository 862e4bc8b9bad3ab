// torchtrace diff BEFORE AFTER
#include <fmt/format.h>

#include <filesystem>

#include "analysis/regression_gate.h"
#include "analysis/tree_diff.h"
#include "cli/capture_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/export_target.h"
#include "output/change_text.h"
#include "output/diff_json.h"
#include "output/diff_text.h"
#include "output/flame_graph.h"

namespace torchtrace {
namespace {

absl::Status SaveDiffFlameGraph(const DiffCommand& command, const CaptureDiff& diff,
                                CaptureSource before, CaptureSource after) {
  const std::string& path = command.flame_graph;
  std::error_code ignored;
  for (const std::string& capture : {command.before, command.after}) {
    if (std::filesystem::equivalent(capture, path, ignored)) {
      return Problem(absl::StatusCode::kFailedPrecondition, path + " is one of the captures",
                     "Give --flamegraph another file.");
    }
  }
  TT_ASSIGN_OR_RETURN(const Metric metric, ParseMetric(command.metric.value_or("cpu")));
  TT_ASSIGN_OR_RETURN(const TreeDiff stacks, CompareStacks(diff, metric, before, after));
  TT_ASSIGN_OR_RETURN(
      const std::unique_ptr<ExportFile> file,
      ExportFile::Create(path, path.ends_with(".gz") ? Compression::kGzip : Compression::kNone));
  std::string subject = fmt::format("From {} to {}", command.before, command.after);
  if (const std::string& label = command.report.query.label; !label.empty() && !IsOfHost(metric))
    subject += ", under the label " + label;
  WriteDiffFlameGraph(stacks, metric, subject, file->stream());
  TT_RETURN_IF_ERROR(file->Keep());
  Say("wrote " + path);
  return absl::OkStatus();
}

absl::Status PrintDiff(CaptureDiff& diff, const ReportOptions& options,
                       const std::optional<GateResult>& gate) {
  constexpr size_t kDefaultTableRows = 25;
  const TotalChange* gpu = diff.Total(TotalChange::Kind::kGpu);
  const bool has_gpu_times = gpu != nullptr && gpu->change.verdict != Verdict::kUnknown;
  const ReportView view{.sort_by = options.sort_by.value_or(has_gpu_times ? Measure::kSelfGpuTime
                                                                          : Measure::kSelfTime),
                        .rows = RowLimit(options.rows, options.json, kDefaultTableRows)};
  SortRowChanges(diff.rows, view.sort_by);
  if (!options.json) return PrintResult(FormatDiffText(diff, view, OutputWidth()));
  for (const std::string& warning : diff.warnings) Say("warning: " + warning);
  return PrintResult(FormatDiffJson(diff, view.rows, gate));
}

int AnnounceGate(const GateResult& gate) {
  const std::string limit = fmt::format("--fail-above {:g}", 100 * gate.limit);
  for (const TotalChange& total : gate.unsure)
    Say(fmt::format("warning: {} cannot tell. {}", limit, DescribeChange(total)));
  for (const TotalChange& total : gate.failed)
    Say(fmt::format("{} failed. {}", limit, DescribeChange(total)));
  if (gate.failed.empty()) Say(limit + " passed");
  return gate.failed.empty() ? kExitDone : kExitFailed;
}

}  // namespace

absl::StatusOr<int> Run(const DiffCommand& command) {
  TT_ASSIGN_OR_RETURN(CaptureFile before_file, CaptureFile::Open(command.before));
  TT_ASSIGN_OR_RETURN(CaptureFile after_file, CaptureFile::Open(command.after));
  const auto before = [&](RecordSink& sink) { return before_file.Read(sink); };
  const auto after = [&](RecordSink& sink) { return after_file.Read(sink); };
  TT_ASSIGN_OR_RETURN(
      CaptureDiff diff,
      CompareCaptures(command.report.query, {command.before, before}, {command.after, after}));
  // The comparison is worth printing even if what follows from it fails.
  std::optional<GateResult> gate;
  absl::Status status;
  if (command.fail_above) {
    absl::StatusOr<GateResult> checked = CheckForRegression(diff, *command.fail_above);
    status = checked.status();
    if (checked.ok()) gate = *std::move(checked);
  }
  TT_RETURN_IF_ERROR(PrintDiff(diff, command.report, gate));
  if (!command.flame_graph.empty()) status.Update(SaveDiffFlameGraph(command, diff, before, after));
  const int exit_status = gate ? AnnounceGate(*gate) : kExitDone;
  TT_RETURN_IF_ERROR(status);
  return exit_status;
}

}  // namespace torchtrace
