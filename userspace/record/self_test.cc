#include "record/self_test.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "binary/processor.h"
#include "record/kernel_clock.h"
#include "target/mappings.h"

namespace torchtrace {
namespace {

constexpr int kHitsPerRound = 200;
constexpr size_t kRounds = 9;

absl::StatusOr<UniqueFd> ProbeSelf(const ProbePrograms& programs) {
  const auto address = reinterpret_cast<uint64_t>(&TorchtraceProbeTarget);
  TT_ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMappings(getpid()));
  for (const Mapping& mapping : mappings) {
    if (address < mapping.start || address >= mapping.end) continue;
    TT_ASSIGN_OR_RETURN(const UniqueFd file, OpenForReading("/proc/self/exe"));
    const std::array sites = {Site{.file_offset = address - mapping.start + mapping.offset}};
    return programs.Attach(Probe::kOpExit, file.get(), sites, getpid(), ProcessId::kNone);
  }
  return Problem(absl::StatusCode::kInternal, "cannot find torchtrace's own code");
}

size_t CountEvents(Ring& ring) {
  size_t count = 0;
  ring.Drain([&](std::string_view /*event*/) { return ++count > 0; });
  return count;
}

// A thread's first hit is slow, as is any round that is interrupted, so the median counts.
Nanos MedianHitCost() {
  std::array<Nanos, kRounds> costs{};
  for (Nanos& cost : costs) {
    const Nanos start = KernelNow();
    for (int hit = 0; hit < kHitsPerRound; ++hit) TorchtraceProbeTarget();
    cost = (KernelNow() - start) / kHitsPerRound;
  }
  std::sort(costs.begin(), costs.end());
  return costs[kRounds / 2];
}

}  // namespace

absl::StatusOr<Nanos> TestProbes(ProbePrograms& programs, LinkCloser& closer) {
  absl::StatusOr<UniqueFd> link = ProbeSelf(programs);
  if (absl::IsPermissionDenied(link.status())) {
    return Explain(link.status(), "a test probe failed",
                   "Run torchtrace with sudo on the host: this kernel asks for more privilege.");
  }
  TT_RETURN_IF_ERROR(
      Explain(link.status(), "this kernel has no uprobe_multi", "Use Linux 6.6 or later."));
  const Nanos cost = MedianHitCost();
  const size_t own_hits = CountEvents(programs.events());
  std::thread(TorchtraceProbeTarget).join();
  const size_t other_thread_hits = CountEvents(programs.events());
  closer.Close(*std::move(link));
  if (own_hits != kHitsPerRound * kRounds) {
    return Problem(absl::StatusCode::kFailedPrecondition, "uprobes attach here but do not fire",
                   "Run torchtrace on the host's own kernel, outside any emulator or sandbox.");
  }
  if (other_thread_hits != 1) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   "this kernel's uprobe_multi sees only a process's main thread",
                   "Update the kernel. Linux 6.10 has the fix, as do recent 6.6 and 6.9 releases.");
  }
  return cost;
}

}  // namespace torchtrace
