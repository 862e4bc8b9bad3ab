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

template <typename Part>
std::vector<Part> OnlyOf(uint32_t pid, std::vector<Part> parts) {
  std::erase_if(parts, [&](const Part& part) { return pid != 0 && part.labels.pid != pid; });
  return parts;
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

HttpResponse HeapPage(AgentState& state, uint32_t pid) {
  std::unique_lock lock(state.mutex);
  const std::vector<HeapTrees> heaps = OnlyOf(pid, state.monitor->Heaps());
  lock.unlock();
  return AsProfile(
      [&](ByteStream& out) { WriteHeapProfile(heaps, absl::GetCurrentTimeNanos(), out); });
}

HttpAnswer CpuPage(AgentState& state, uint32_t pid, Nanos duration) {
  const std::lock_guard starting(state.mutex);
  const auto make = [&state, pid, duration, monitor = state.monitor,
                     times = state.monitor->CollectCpuTimes(),
                     start = absl::GetCurrentTimeNanos()] {
    std::unique_lock lock(state.mutex);
    if (monitor != state.monitor)
      return HttpResponse{503, "The agent began its tracing anew meanwhile. Ask again.\n"};
    const std::vector<LabelledTree> trees = OnlyOf(pid, monitor->TreesOf(*times));
    const Nanos period = Sampler::TimerPeriodFor(state.figures.budget);
    lock.unlock();
    return AsProfile(
        [&](ByteStream& out) { WriteCpuProfile(trees, start, duration, period, out); });
  };
  return {make, duration};
}

absl::StatusOr<HttpAnswer> ProfilePage(AgentState& state, const HttpRequest& request) {
  TT_ASSIGN_OR_RETURN(const uint32_t pid,
                      NumberIn(request, "pid", 0, std::numeric_limits<pid_t>::max()));
  if (const std::lock_guard lock(state.mutex); pid != 0 && !state.monitor->Follows(pid))
    return AtOnce(
        {404, fmt::format("PID {} is not traced. /metrics lists those that are.\n", pid)});
  if (!request.path.ends_with("/profile")) return AtOnce(HeapPage(state, pid));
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
