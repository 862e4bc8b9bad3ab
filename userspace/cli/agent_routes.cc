#include "cli/agent_routes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "output/exposition.h"
#include "output/finding_output.h"
#include "output/pprof.h"
#include "record/sampler.h"
#include "target/cpu_use.h"
#include "target/surroundings.h"

namespace torchtrace {
namespace {

constexpr uint32_t kUsualProfileSeconds = 30;
constexpr uint32_t kLongestProfileSeconds = 300;

constexpr std::string_view kAgentIndex = R"(torchtrace )" TORCHTRACE_VERSION R"(

/metrics                                  for Prometheus
/debug/pprof/profile[?seconds=30][&pid=]  time on a processor, by stack
/debug/pprof/heap[?pid=]                  tensors and other resident memory, by stack

)";

HttpAnswer AtOnce(HttpResponse response) {
  return {[kept = std::move(response)] { return kept; }};
}

HttpResponse AsProfile(absl::FunctionRef<void(ByteStream&)> write) {
  HttpResponse response{.type = "application/octet-stream"};
  ByteStream out(response.body, Compression::kGzip);
  write(out);
  const absl::Status written = out.Finish();
  return written.ok() ? response : HttpResponse{500, CauseOf(written) + "\n"};
}

absl::StatusOr<uint32_t> NumberIn(const HttpRequest& request, const std::string& name,
                                  uint32_t usual, uint32_t most) {
  const auto found = request.query.find(name);
  if (found == request.query.end()) return usual;
  uint32_t number = 0;
  if (absl::SimpleAtoi(found->second, &number) && number > 0 && number <= most) return number;
  return Problem(absl::StatusCode::kInvalidArgument,
                 fmt::format("{} must be a whole number from 1 to {}", name, most));
}

// The recorder waits meanwhile, so a profile takes the lock anew for each process.
template <typename Read>
auto Locked(AgentState& state, Read read) {
  const std::lock_guard lock(state.mutex);
  return read();
}

HttpResponse IndexPage(AgentState& state) {
  const std::lock_guard lock(state.mutex);
  std::vector<Finding> findings;
  for (const LiveFigures& process : state.monitor->Figures())
    findings.insert(findings.end(), process.findings.begin(), process.findings.end());
  SortByWeight(findings);
  return {.body = fmt::format("{}{}, {}.\n{}", kAgentIndex,
                              FormatCountOf(state.monitor->process_count(), "process", "processes"),
                              FormatCountOf(findings.size(), "finding"),
                              FormatFindings(findings, 100))};
}

HttpResponse MetricsPage(AgentState& state) {
  std::unique_lock lock(state.mutex);
  const std::vector<LiveFigures> processes = state.monitor->Figures();
  AgentFigures agent = state.figures;
  agent.processes = state.monitor->process_count();
  lock.unlock();
  agent.cpu_time = CpuTimeOf(getpid());
  agent.resident_bytes = OwnResidentBytes();
  std::map<uint32_t, MemoryRoom> rooms;
  for (const LiveFigures& process : processes) {
    const auto pid = static_cast<pid_t>(process.labels.pid);
    MemoryLimit limit = TightestLimitOf(pid);
    if (const std::optional<uint64_t> resident = ResidentBytesOf(pid))
      rooms[process.labels.pid] = {*resident, std::move(limit)};
  }
  return {.body = FormatMetrics(agent, processes, rooms), .type = kExpositionType};
}

HttpResponse HeapPage(AgentState& state, const std::set<uint32_t>& pids) {
  std::vector<HeapTrees> heaps;
  for (const uint32_t pid : pids) {
    std::ranges::move(Locked(state, [&] { return state.monitor->HeapsOf(pid); }),
                      std::back_inserter(heaps));
  }
  return AsProfile(
      [&](ByteStream& out) { WriteHeapProfile(heaps, absl::GetCurrentTimeNanos(), out); });
}

HttpAnswer CpuPage(AgentState& state, uint32_t pid, Nanos duration) {
  const std::lock_guard lock(state.mutex);
  const auto make = [&state, pid, duration, monitor = state.monitor,
                     times = state.monitor->CollectCpuTimes(),
                     period = Sampler::TimerPeriodFor(state.figures.budget),
                     start = absl::GetCurrentTimeNanos()] {
    if (Locked(state, [&] { return monitor != state.monitor; }))
      return HttpResponse{503, "The agent began its tracing anew meanwhile. Ask again.\n"};
    std::vector<LabelledTree> trees;
    for (const auto& entry : Locked(state, [&] { return std::exchange(times->processes, {}); })) {
      const auto& process = entry.second;
      if (pid == 0 || pid == process.first.pid)
        trees.push_back(
            {process.first, Locked(state, [&] { return monitor->TreeOf(process.second); })});
    }
    return AsProfile(
        [&](ByteStream& out) { WriteCpuProfile(trees, start, duration, period, out); });
  };
  return {make, duration};
}

absl::StatusOr<HttpAnswer> ProfilePage(AgentState& state, const HttpRequest& request) {
  TT_ASSIGN_OR_RETURN(const uint32_t pid,
                      NumberIn(request, "pid", 0, std::numeric_limits<pid_t>::max()));
  const std::set<uint32_t> pids = Locked(state, [&] { return state.monitor->Pids(); });
  if (pid != 0 && !pids.contains(pid))
    return AtOnce(
        {404, fmt::format("PID {} is not traced. /metrics lists those that are.\n", pid)});
  if (!request.path.ends_with("/profile"))
    return AtOnce(HeapPage(state, pid != 0 ? std::set{pid} : pids));
  TT_ASSIGN_OR_RETURN(const uint32_t seconds,
                      NumberIn(request, "seconds", kUsualProfileSeconds, kLongestProfileSeconds));
  return CpuPage(state, pid, seconds * kSecond);
}

}  // namespace

HttpAnswer AnswerForAgent(AgentState& state, const HttpRequest& request) {
  if (request.path == "/") return AtOnce(IndexPage(state));
  if (request.path == "/metrics") return AtOnce(MetricsPage(state));
  // Go has its heap under both names, and collectors ask for the second.
  constexpr std::array<std::string_view, 3> kProfiles = {
      "/debug/pprof/profile", "/debug/pprof/heap", "/debug/pprof/allocs"};
  if (std::ranges::count(kProfiles, request.path) == 0)
    return AtOnce({404, fmt::format("There is no such page.\n\n{}", kAgentIndex)});
  absl::StatusOr<HttpAnswer> answer = ProfilePage(state, request);
  return answer.ok() ? *std::move(answer) : AtOnce({400, CauseOf(answer.status()) + ".\n"});
}

}  // namespace torchtrace
