#include "record/self_test.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/saturating.h"
#include "binary/processor.h"
#include "record/kernel_clock.h"
#include "target/mappings.h"
#include "target/memory.h"

namespace torchtrace {
namespace {

constexpr int kHitsPerRound = 40;
constexpr size_t kRounds = 150;
constexpr uint32_t kTestPayload = 7;

absl::StatusOr<Link> ProbeSelf(const ProbePrograms& programs) {
  const auto address = reinterpret_cast<uint64_t>(&TorchtraceProbeTarget);
  TT_ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMappings(getpid()));
  for (const Mapping& mapping : mappings) {
    if (address < mapping.start || address >= mapping.end) continue;
    TT_ASSIGN_OR_RETURN(const UniqueFd file, OpenForReading("/proc/self/exe"));
    const std::array sites = {Site{address - mapping.start + mapping.offset, kTestPayload}};
    return programs.Attach(Probe::kOpExit, file.get(), sites, getpid(), ProcessId::kNone);
  }
  return Problem(absl::StatusCode::kInternal, "cannot find torchtrace's own code");
}

size_t CountEvents(Ring& ring) {
  size_t count = 0;
  ring.Drain([&](std::string_view event) {
    if (ValueAt<CallEvent>(event, 0).call == kTestPayload) ++count;
    return true;
  });
  return count;
}

// On a shared machine only the quickest round is the same from run to run. Amid a job's own code,
// with colder caches, a trap takes longer than in this loop.
Nanos HitCost() {
  constexpr double kAmidOtherCode = 1.25;
  Nanos quickest = kSecond;
  for (size_t round = 0; round < kRounds; ++round) {
    const Nanos start = KernelNow();
    for (int hit = 0; hit < kHitsPerRound; ++hit) TorchtraceProbeTarget();
    quickest = std::min(quickest, (KernelNow() - start) / kHitsPerRound);
  }
  return Scaled(quickest, kAmidOtherCode);
}

}  // namespace

absl::StatusOr<Nanos> TestProbes(ProbePrograms& programs, LinkCloser& closer) {
  absl::StatusOr<Link> link = ProbeSelf(programs);
  TT_RETURN_IF_ERROR(
      Explain(link.status(), "a test probe failed",
              "Run torchtrace with sudo on the host. --budget 0 samples with no probes."));
  const Nanos cost = HitCost();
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
                   "this kernel's uprobes see only a process's main thread",
                   "Set TORCHTRACE_TRACEFS=1, or update the kernel.");
  }
  return cost;
}

}  // namespace torchtrace
