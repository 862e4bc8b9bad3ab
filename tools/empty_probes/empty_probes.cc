// The benchmark's yardstick: puts probes on the sites that --exact does, in the process whose PID
// it is given. Their window stays closed, so they return at once. It holds them until its input
// ends.
#include <cstdio>

#include <fmt/format.h>
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "record/attacher.h"
#include "record/op_picker.h"

namespace torchtrace {
namespace {

struct NoRecords final : RecordSink {
  void Consume(const Record& /*record*/) override {}
};

absl::Status HoldProbes(pid_t pid) {
  constexpr ProcessId kId{1};
  TT_ASSIGN_OR_RETURN(const Process process, Process::Open(pid));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<ProbePrograms> programs, ProbePrograms::Load());
  programs->MeterOf(kId).closed_at = 1;
  NoRecords sink;
  Interner names(sink);
  CallTable calls;
  std::set<FileId> seen;
  TT_ASSIGN_OR_RETURN(const NewCode code, PlanCache(names, calls).PlanNewCode(pid, seen));
  const Attacher attacher{*programs, process, kId};
  Links links;
  for (const LoadedFile& file : code.files) {
    TT_RETURN_IF_ERROR(attacher.Attach(*file.plan, file.plan->sites, links));
    TT_RETURN_IF_ERROR(attacher.Attach(*file.plan, OpPicker(file).TakeAny(SIZE_MAX), links));
  }
  std::puts("ready");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace torchtrace

int main(int count, char** arguments) {
  pid_t pid = 0;
  if (count != 2 || !absl::SimpleAtoi(arguments[1], &pid)) {
    std::fputs("usage: empty_probes PID\n", stderr);
    return 2;
  }
  const absl::Status status = torchtrace::HoldProbes(pid);
  if (!status.ok()) fmt::print(stderr, "{}\n", torchtrace::CauseOf(status));
  return status.ok() ? 0 : 1;
}
