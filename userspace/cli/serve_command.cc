// torchtrace serve
#include <fmt/format.h>
#include <malloc.h>

#include "cli/agent_routes.h"
#include "cli/agent_session.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "record/host_checks.h"

namespace torchtrace {
namespace {

std::string GreetingOf(const ServeCommand& command, const HttpServer& server) {
  return fmt::format(
      "tracing every PyTorch process{}, and serving {}/metrics. SIGUSR1 saves the "
      "flight recorder in {}",
      command.cgroup.empty() ? "" : " in " + command.cgroup, server.url(), command.folder);
}

}  // namespace

absl::StatusOr<int> Run(const ServeCommand& command) {
  // Each reading of memory has a new thread, and every arena would keep what one had needed.
  mallopt(M_ARENA_MAX, 1);
  TT_RETURN_IF_ERROR(RequireFitHost());
  std::optional<Cgroup> cgroup;
  if (!command.cgroup.empty()) {
    TT_ASSIGN_OR_RETURN(cgroup, Cgroup::Open(command.cgroup));
  }
  TT_ASSIGN_OR_RETURN(Signals signals, Signals::Capture(true));
  AgentState state{.figures = {.budget = command.budget}};
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> server, HttpServer::Listen(command.listen));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<FlightRecorder> flight,
                      FlightRecorder::Open(command.folder, command.max_size, command.max_disk));
  if (!server->is_on_loopback())
    Say("warning: whoever can reach that port can read the jobs' paths, names and stacks");
  for (bool is_first = true;; is_first = false) {
    // A disk that fails later must not take the metrics with it.
    if (const absl::Status began = flight->Begin(); is_first) TT_RETURN_IF_ERROR(began);
    AgentSession session(state, *flight, is_first ? GreetingOf(command, *server) : "");
    const absl::StatusOr<std::unique_ptr<Recorder>> recorder =
        Recorder::Create(session, signals, {}, {.budget = command.budget, .is_agent = true});
    absl::Status outcome = recorder.status();
    if (outcome.ok()) {
      if (is_first)
        server->Start([&](const HttpRequest& request) { return AnswerForAgent(state, request); });
      (*recorder)->AttachToAll(cgroup);
      outcome = (*recorder)->Run({}, session);
    }
    const bool goes_on = session.Conclude();
    TT_RETURN_IF_ERROR(outcome);
    if (!goes_on) return kExitDone;
  }
}

}  // namespace torchtrace
