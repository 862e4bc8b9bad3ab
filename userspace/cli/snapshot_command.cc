// torchtrace snapshot -p PID
#include <fmt/format.h>

#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "output/report_view.h"
#include "output/snapshot_output.h"
#include "record/diagnosis.h"
#include "target/breakdown.h"
#include "target/census.h"
#include "target/process.h"
#include "target/thread_stacks.h"

namespace torchtrace {
namespace {

void Warn(pid_t pid, std::string_view what, const absl::Status& cause, Snapshot& snapshot) {
  const std::string remedy = RemedyOf(cause);
  snapshot.warnings.push_back(fmt::format("PID {}: {}: {}.{}{}", pid, what, CauseOf(cause),
                                          remedy.empty() ? "" : " ", remedy));
}

RangeSet RangesOnCpu(const TensorCensus& census) {
  RangeSet ranges;
  for (const FoundStorage& storage : census.storages) {
    if (storage.device.is_cpu()) ranges.Add({storage.address, storage.address + storage.bytes});
  }
  return ranges;
}

// Adds nothing for a process with no libtorch.
absl::Status AddProcess(pid_t pid, Snapshot& snapshot) {
  TT_ASSIGN_OR_RETURN(const Process process, Process::Open(pid));
  TT_ASSIGN_OR_RETURN(AddressSpace space, AddressSpace::Open(pid));
  TT_ASSIGN_OR_RETURN(const TargetInfo target, ReadTargetInfo(pid));
  if (!target.layout.has_ops) return absl::OkStatus();
  ProcessSnapshot taken{.pid = static_cast<uint32_t>(pid),
                        .command = process.Command(),
                        .threads = ReadThreads(space.memory(), target)};
  const absl::Time deadline = absl::Now() + absl::Nanoseconds(kLongestCensus);
  absl::StatusOr<TensorCensus> census =
      TakeCensus(space, target, [&] { return absl::Now() > deadline; });
  BreakdownRequest request;
  if (census.ok()) request.tensors = RangesOnCpu(*census);
  TT_ASSIGN_OR_RETURN(const MeasuredBreakdown measured,
                      MeasureBreakdown(space, target, request, [] { return false; }));
  taken.breakdown = measured.breakdown;
  if (process.HasExited()) return space.Gone();
  if (!target.python_status.ok())
    Warn(pid, "there are no Python stacks or names", target.python_status, snapshot);
  if (census.ok()) {
    taken.tensors = *std::move(census);
  } else {
    Warn(pid, "its tensors are not counted, and show as other memory", census.status(), snapshot);
  }
  snapshot.processes.push_back(std::move(taken));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int> Run(const SnapshotCommand& command) {
  constexpr size_t kDefaultTableRows = 10;
  std::vector<pid_t> roots;
  for (const pid_t id : command.pids) {
    TT_ASSIGN_OR_RETURN(const Process process, Process::Open(id));
    roots.push_back(process.pid());
  }
  Snapshot snapshot;
  for (const pid_t pid : WithDescendants(roots)) {
    const absl::Status added = AddProcess(pid, snapshot);
    if (std::find(roots.begin(), roots.end(), pid) != roots.end()) TT_RETURN_IF_ERROR(added);
    if (!added.ok() && !absl::IsNotFound(added)) Warn(pid, "it is left out", added, snapshot);
  }
  for (const std::string& warning : snapshot.warnings) Say("warning: " + warning);
  if (snapshot.processes.empty()) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   CauseOf(NoLibtorch(roots, absl::OkStatus())),
                   "Give the PID of a PyTorch job or of its launcher: `sudo grep -l libtorch "
                   "/proc/*/maps` lists them.");
  }
  const size_t rows = RowLimit(command.rows, command.json, kDefaultTableRows);
  TT_RETURN_IF_ERROR(PrintResult(command.json ? FormatSnapshotJson(snapshot, rows)
                                              : FormatSnapshotText(snapshot, rows, OutputWidth())));
  return kExitDone;
}

}  // namespace torchtrace
