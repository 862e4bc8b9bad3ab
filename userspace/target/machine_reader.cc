#include "target/machine_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "target/kernel_figures.h"

namespace torchtrace {
namespace {

// zoneinfo has lines for each CPU in each zone.
constexpr size_t kLongFile = size_t{64} << 20;

SystemMemory ParseSystem(std::string_view meminfo, std::string_view zoneinfo) {
  const auto of = [&](std::string_view name) { return Figure(meminfo, name); };
  return {.total = of("MemTotal"),
          .free = of("MemFree"),
          .available = of("MemAvailable"),
          .swap_total = of("SwapTotal"),
          .swap_free = of("SwapFree"),
          .anonymous = of("AnonPages"),
          .cached = of("Cached") + of("Buffers"),
          .shared = of("Shmem"),
          .swap_cached = of("SwapCached"),
          .on_page_lists = of("Active") + of("Inactive") + of("Unevictable"),
          .page_tables = of("PageTables") + of("SecPageTables"),
          .slab_reclaimable = std::max(of("KReclaimable"), of("SReclaimable")),
          .slab_unreclaimable = of("SUnreclaim"),
          .stacks = of("KernelStack"),
          .vmalloc = of("VmallocUsed"),
          .percpu = of("Percpu"),
          .hugetlb = of("Hugetlb"),
          .compressed_swap = Figure(zoneinfo, "nr_zspages") * getpagesize(),
          .gpu_drivers = of("GPUActive") + of("GPUReclaim"),
          .free_lists = Figure(zoneinfo, "count") * getpagesize()};
}

// TCP's and UDP's lines each end in "mem PAGES", for all network namespaces together.
int64_t SocketBytes(const std::string& sockstat) {
  constexpr std::string_view kMark = " mem ";
  int64_t pages = 0;
  for (size_t at = 0; (at = sockstat.find(kMark, at)) != std::string::npos;) {
    at += kMark.size();
    pages += std::max<int64_t>(std::strtoll(&sockstat[at], nullptr, 10), 0);
  }
  return pages * getpagesize();
}

bool InOwnPidNamespace(const std::string& proc) {
  constexpr std::string_view kFirst = "pid:[4026531836]";  // PROC_PID_INIT_INO
  std::error_code error;
  const std::string name = std::filesystem::read_symlink(proc + "/self/ns/pid", error);
  return !error && name != kFirst;
}

}  // namespace

MachineReader::MachineReader(const std::string& proc, const std::optional<CgroupTree>& cgroups,
                             std::string scope)
    : proc_(proc),
      cgroups_(cgroups),
      scope_(std::move(scope)),
      processes_(proc, [cgroups](std::string_view memberships) {
        return cgroups ? cgroups->PathIn(memberships) : "/";
      }) {}

absl::StatusOr<MachineReader> MachineReader::Open(const std::string& cgroup,
                                                  const std::string& proc) {
  const std::optional<CgroupTree> tree = CgroupTree::OfThisProcess(proc);
  if (cgroup.empty()) return MachineReader(proc, tree, "/");
  if (!tree) {
    return Problem(absl::StatusCode::kFailedPrecondition, "no cgroups for memory are mounted",
                   "Mount them at /sys/fs/cgroup, or leave out --cgroup.");
  }
  TT_ASSIGN_OR_RETURN(std::string scope, tree->Resolve(cgroup));
  return MachineReader(proc, tree, std::move(scope));
}

absl::StatusOr<MachineReading> MachineReader::Read(std::optional<Nanos> budget) {
  MachineReading reading{.scope = scope_};
  processes_.Read(budget, reading);
  // Back to back, since pages move between the free lists and the other parts all the time.
  const absl::StatusOr<std::string> zoneinfo = ReadFile(proc_ + "/zoneinfo", kLongFile);
  const absl::StatusOr<std::string> meminfo = ReadFile(proc_ + "/meminfo");
  TT_RETURN_IF_ERROR(Explain(meminfo.status(), "the machine's memory", "Mount /proc."));
  reading.time = SteadyNow();
  reading.system = ParseSystem(*meminfo, zoneinfo.value_or(""));
  reading.system.sockets = SocketBytes(ReadFile(proc_ + "/net/sockstat").value_or(""));
  if (reading.system.total == 0) {
    return Problem(absl::StatusCode::kDataLoss, proc_ + "/meminfo has no MemTotal",
                   "Run where the kernel's own /proc is mounted.");
  }
  if (!zoneinfo.ok()) {
    reading.warnings.push_back(CauseOf(zoneinfo.status()) +
                               ". The per-CPU free lists are counted as unexplained.");
  }
  if (InOwnPidNamespace(proc_)) {
    reading.warnings.emplace_back(
        "processes outside this PID namespace are counted under \"other\". Run on the host to see "
        "all.");
  }
  if (access((proc_ + "/1/stat").c_str(), R_OK) != 0) {  // Mounted with hidepid.
    reading.warnings.emplace_back(
        "/proc hides other users' processes, which are counted under \"other\". Run with sudo to "
        "see all.");
  }
  if (cgroups_) reading.cgroups = cgroups_->Read(scope_);
  if (std::ranges::none_of(reading.cgroups,
                           [](const auto& entry) { return entry.second.charged.has_value(); })) {
    reading.warnings.emplace_back(
        "no cgroup's memory can be read, so there are no limits. Mount /sys/fs/cgroup with the "
        "memory controller.");
  }
  return reading;
}

}  // namespace torchtrace
