// The agent's URLs.
#pragma once

#include "cli/agent_state.h"
#include "cli/http_server.h"

namespace torchtrace {

// `state` must outlive the answer.
HttpAnswer AnswerForAgent(AgentState& state, const HttpRequest& request);

}  // namespace torchtrace
