#include "record/diagnosis.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "record/plan_cache.h"
#include "record/sampler.h"
#include "record/self_test.h"
#include "record/shim_file.h"
#include "target/process.h"

namespace torchtrace {
namespace {

class DiscardingSink final : public RecordSink {
 public:
  void Consume(const Record& /*record*/) override {}
};

absl::StatusOr<std::string> TryProbes(ProbePrograms& programs) {
  LinkCloser closer;
  TT_ASSIGN_OR_RETURN(const Nanos cost, TestProbes(programs, closer));
  return fmt::format("{} sees every thread, at {} a hit",
                     programs.uses_tracefs() ? "tracefs" : "uprobe_multi", FormatDuration(cost));
}

// A recording can do without it.
std::string TrySampler(const ProbePrograms& programs) {
  const absl::Status started = Sampler(programs, std::nullopt).Start();
  if (started.ok()) return "available";
  return fmt::format("there will be no samples: {}. {}", CauseOf(started), RemedyOf(started));
}

void DiagnoseKernel(Diagnosis& diagnosis) {
  const absl::StatusOr<std::unique_ptr<ProbePrograms>> programs = ProbePrograms::Load();
  if (!programs.ok()) return diagnosis.checks.push_back({"probes", programs.status()});
  diagnosis.checks.push_back({"probes", TryProbes(**programs)});
  diagnosis.checks.push_back({"sampler", TrySampler(**programs)});
}

absl::StatusOr<NewCode> PlanJob(pid_t root) {
  DiscardingSink sink;
  Interner names(sink);
  CallTable calls;
  PlanCache cache(names, calls);
  std::set<FileId> seen;
  TT_ASSIGN_OR_RETURN(NewCode all, cache.PlanNewCode(root, seen));
  for (const pid_t pid : WithDescendants({root})) {
    const absl::StatusOr<NewCode> code = cache.PlanNewCode(pid, seen);
    if (code.ok()) all.files.insert(all.files.end(), code->files.begin(), code->files.end());
  }
  return all;
}

std::string DescribeOps(const ProbePlan& plan) {
  std::string text = fmt::format("{}: {}, {} of their exit sites emulated", plan.path,
                                 FormatCountOf(plan.ops.size(), "op"),
                                 FormatPercent(static_cast<double>(plan.emulated_exit_sites),
                                               static_cast<double>(plan.exit_sites)));
  if (!plan.unprobed_ops.empty()) {
    text += fmt::format("; cannot probe {}", fmt::join(plan.unprobed_ops, ", "));
  }
  return text;
}

absl::Status DiagnoseJob(pid_t root, Diagnosis& diagnosis) {
  TT_ASSIGN_OR_RETURN(const Process process, Process::Open(root));
  TT_ASSIGN_OR_RETURN(const NewCode code, PlanJob(process.pid()));
  diagnosis.checks.push_back({"process", fmt::format("{} ({})", process.pid(), process.Command())});
  std::string allocator = "not found, so the memory columns will be empty";
  for (const auto& [plan, bias] : code.files) {
    if (plan->has_allocator()) allocator = plan->path;
    if (!plan->has_ops()) continue;
    diagnosis.libraries.push_back(plan);
    diagnosis.checks.push_back({"libtorch", DescribeOps(*plan)});
  }
  diagnosis.checks.push_back(diagnosis.libraries.empty()
                                 ? Check{"libtorch", NoLibtorch({root}, code.unreadable)}
                                 : Check{"tensor allocator", allocator});
  return absl::OkStatus();
}

}  // namespace

bool Diagnosis::ok() const {
  return std::all_of(checks.begin(), checks.end(), [](const Check& c) { return c.result.ok(); });
}

Diagnosis Diagnose(std::optional<pid_t> job) {
  Diagnosis diagnosis{.checks = CheckHost()};
  if (diagnosis.ok()) DiagnoseKernel(diagnosis);
  diagnosis.checks.push_back(
      {"CUPTI shim", FindShimFile().value_or("not installed, so there will be no kernel times")});
  if (const absl::Status status = job ? DiagnoseJob(*job, diagnosis) : absl::OkStatus();
      !status.ok()) {
    diagnosis.checks.push_back({"process", status});
  }
  return diagnosis;
}

absl::Status NoLibtorch(const std::vector<pid_t>& roots, const absl::Status& unreadable) {
  const std::string processes = fmt::format("PID {}", fmt::join(roots, ", "));
  TT_RETURN_IF_ERROR(Explain(unreadable, "found no libtorch in " + processes,
                             "Run torchtrace with sudo on the host, where it can open all that "
                             "the process has mapped."));
  return Problem(absl::StatusCode::kFailedPrecondition,
                 fmt::format("no libtorch is loaded in {} or its descendants", processes),
                 "Give the PID of a PyTorch job or of its launcher: `sudo grep -l libtorch "
                 "/proc/*/maps` lists them. If it imports torch later, add --wait 10m.");
}

}  // namespace torchtrace
