#include "target/process_survey.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "absl/strings/str_split.h"
#include "analysis/cgroup_path.h"
#include "base/file.h"
#include "target/kernel_figures.h"
#include "target/process.h"

namespace torchtrace {
namespace {

Nanos TimeOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// Nothing for a process with no memory of its own: a kernel thread, a zombie or one that is gone.
std::optional<ProcessReading> ParseStat(int pid, const std::string& stat) {
  // As proc(5) numbers them. The state is the first after the name, which may hold anything.
  enum Field { kState = 3, kParent = 4, kStarted = 22, kVirtualSize = 23, kRss = 24 };
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(") ");
  if (close == std::string::npos || open > close) return std::nullopt;
  const std::vector<absl::string_view> fields = absl::StrSplit(&stat[close + 2], ' ');
  if (fields.size() <= kRss - kState) return std::nullopt;
  const auto number = [&](Field field) {
    return std::strtoll(fields[field - kState].data(), nullptr, 10);
  };
  if (number(kVirtualSize) == 0) return std::nullopt;
  return ProcessReading{.pid = pid,
                        .parent = static_cast<int>(number(kParent)),
                        .started = static_cast<uint64_t>(number(kStarted)),
                        .command = stat.substr(open + 1, close - open - 1),
                        .rss = number(kRss) * getpagesize()};
}

std::string CommandIn(std::string line) {
  const std::string_view program = line.c_str();
  if (program.starts_with('/') || program.starts_with('.')) line.erase(0, program.rfind('/') + 1);
  std::replace(line.begin(), line.end(), '\0', ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

bool MapsLibtorch(const std::string& maps) {
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    if (line.find("/libtorch") != line.npos && line.find(" r-xp ") != line.npos) return true;
  }
  return false;
}

}  // namespace

Nanos SteadyNow() { return TimeOn(CLOCK_MONOTONIC); }
Nanos OwnCpuTime() { return TimeOn(CLOCK_THREAD_CPUTIME_ID); }

std::string ProcessSurvey::Text(int pid, std::string_view file, size_t limit) const {
  return ReadFile(fmt::format("{}/{}/{}", proc_, pid, file), limit).value_or("");
}

void ProcessSurvey::List() {
  constexpr size_t kShortFile = 4096;
  std::map<int, Known> alive;
  for (const pid_t pid : ListIds(proc_)) {
    std::optional<ProcessReading> now = ParseStat(pid, Text(pid, "stat", kShortFile));
    if (!now) continue;
    Known& process = alive[pid];
    const auto before = known_.find(pid);
    if (before != known_.end() && before->second.reading.started == now->started) {
      process = std::move(before->second);
      process.reading.parent = now->parent;
      process.reading.rss = now->rss;
    } else {
      process.reading = *now;
      process.reading.cgroup = cgroup_of_(Text(pid, "cgroup", kShortFile));
    }
    process.name = std::move(now->command);
  }
  known_ = std::move(alive);
}

void ProcessSurvey::Visit(Known& process, const std::string& scope) const {
  constexpr size_t kCommandBytes = 1024;
  constexpr size_t kMapsBytes = size_t{64} << 20;
  ProcessReading& reading = process.reading;
  const int pid = reading.pid;
  if (process.visited_at != 0) reading.cgroup = cgroup_of_(Text(pid, "cgroup"));
  process.visited_at = SteadyNow();
  process.rss_at_visit = reading.rss;
  reading.kinds.reset();
  if (!IsWithinCgroup(reading.cgroup, scope)) return;
  reading.command = CommandIn(Text(pid, "cmdline", kCommandBytes));
  if (reading.command.empty()) reading.command = process.name;
  const absl::StatusOr<std::string> rollup =
      ReadFile(fmt::format("{}/{}/smaps_rollup", proc_, pid));
  process.refused = absl::IsPermissionDenied(rollup.status());
  if (!rollup.ok() || !FindFigure(*rollup, "Pss_Anon")) return;
  reading.read_at = SteadyNow();
  const std::string status = Text(pid, "status");
  reading.kinds = MemoryKinds{.anonymous = Figure(*rollup, "Pss_Anon"),
                              .shared = Figure(*rollup, "Pss_Shmem"),
                              .files = Figure(*rollup, "Pss_File"),
                              .page_tables = Figure(status, "VmPTE"),
                              .swap = Figure(*rollup, "SwapPss")};
  const int64_t code_size = Figure(status, "VmLib");
  if (std::exchange(process.code_size, code_size) != code_size) {
    reading.has_libtorch = MapsLibtorch(Text(pid, "maps", kMapsBytes));
  }
}

void ProcessSurvey::Read(std::optional<Nanos> budget, MachineReading& reading) {
  List();
  const Nanos start = SteadyNow();
  const Nanos cpu_at_start = OwnCpuTime();
  std::vector<Known*> by_change;
  by_change.reserve(known_.size());
  for (auto& entry : known_) by_change.push_back(&entry.second);
  std::vector<Known*> by_age = by_change;
  std::ranges::sort(by_age, {}, &Known::visited_at);
  std::ranges::sort(by_change, {}, [](const Known* process) {
    return -std::abs(process->reading.rss - process->rss_at_visit);
  });
  // In turns, so that growth shows at once and yet none waits for ever: a process's PSS also
  // changes with what others map.
  for (size_t i = 0; i < by_age.size(); ++i) {
    for (Known* process : {by_change[i], by_age[i]}) {
      if (process->visited_at < start) Visit(*process, reading.scope);
    }
    if (budget && OwnCpuTime() - cpu_at_start >= *budget) break;
  }
  size_t refused = 0;
  for (const auto& [pid, process] : known_) {
    if (!IsWithinCgroup(process.reading.cgroup, reading.scope)) continue;
    reading.processes.push_back(process.reading);
    if (process.refused) ++refused;
  }
  if (refused == 0) return;
  reading.warnings.push_back(fmt::format(
      "no permission to read the memory of {}, counted under \"other\". {}",
      FormatCountOf(refused, "process", "processes"),
      geteuid() == 0 ? "That takes CAP_SYS_PTRACE, and a security module that allows it."
                     : "Run with sudo to see all."));
}

}  // namespace torchtrace
