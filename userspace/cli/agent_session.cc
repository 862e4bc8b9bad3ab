#include "cli/agent_session.h"

#include <malloc.h>

#include <utility>

#include "cli/console.h"
#include "target/surroundings.h"

namespace torchtrace {
namespace {

// Ids are never used again, so only a new recording can tell new code apart once they run out. From
// half way, samples gain no new native frames.
bool IsWornOut(const Progress& progress, bool has_disk_failed) {
  constexpr Nanos kShortestLife = 600 * kSecond;
  constexpr Nanos kUsualLife = 6 * 3600 * kSecond;
  if (progress.elapsed < kShortestLife) return false;
  return has_disk_failed || progress.used_ids >= (progress.elapsed < kUsualLife ? 0.9 : 0.5);
}

}  // namespace

AgentSession::AgentSession(AgentState& state, FlightRecorder& flight, std::string greeting)
    : state_(state), flight_(flight), greeting_(std::move(greeting)) {
  const std::lock_guard lock(state.mutex);
  state.monitor =
      std::make_shared<Monitor>([](uint32_t pid) { return PlacementOf(static_cast<pid_t>(pid)); });
  state.figures.is_recording = true;
}

void AgentSession::Consume(const Record& record) {
  // Every segment of a capture repeats its warnings, so the log alone has them all.
  constexpr size_t kMostKeptNotices = 32;
  const auto* notice = std::get_if<Notice>(&record);
  if (notice != nullptr) Say("warning: " + notice->text);
  if (notice == nullptr || ++notices_ <= kMostKeptNotices) flight_.Consume(record);
  const std::lock_guard lock(state_.mutex);
  if (notice == nullptr) state_.monitor->Consume(record);
  AgentFigures& figures = state_.figures;
  std::visit(
      Overloaded{
          [&](const ProcessStart&) { has_seen_process_ = true; },
          [&](const Notice&) { ++figures.warnings; },
          [&](const Loss& loss) { figures.lost_events += loss.events; },
          [&](const GpuWorkDropped& dropped) { figures.dropped_gpu_records += dropped.count; },
          [&](const PoolExhausted&) { refusal_.is_pulled = true; },
          [&](const OutOfMemory&) {
            ++figures.oom_kills;
            kill_.is_pulled = true;
          },
          [](const auto&) {},
      },
      record);
}

absl::Status AgentSession::OnLive(const std::vector<const Process*>& /*traced*/) {
  if (!greeting_.empty()) Say(greeting_);
  return absl::OkStatus();
}

absl::Status AgentSession::OnProgress(const Progress& progress) {
  constexpr Nanos kTrimInterval = 30 * kSecond;
  {
    const std::lock_guard lock(state_.mutex);
    state_.monitor->AdvanceTo(progress.time);
  }
  flight_.AdvanceTo(progress.time);
  for (Trigger* trigger : {&kill_, &refusal_, &request_}) {
    if (!trigger->is_pulled || progress.time < trigger->free_at) continue;
    *trigger = {trigger->reason, trigger->rest, false, progress.time + trigger->rest};
    NoteSave(flight_.SaveCopy(trigger->reason));
  }
  WatchDisk();
  // The readings of one large job would otherwise leave the heap large for good.
  if (progress.elapsed - trimmed_at_ >= kTrimInterval) {
    trimmed_at_ = progress.elapsed;
    malloc_trim(0);
  }
  is_worn_ = IsWornOut(progress, has_disk_failed_);
  return absl::OkStatus();
}

void AgentSession::OnSignal(const Signal& signal) {
  (signal.asks_to_stop ? is_stopped_ : request_.is_pulled) = true;
}

bool AgentSession::Conclude() {
  const bool goes_on = is_worn_ && !is_stopped_;
  if (!has_seen_process_) {
    flight_.DropRing();
  } else {
    NoteSave(flight_.SaveRing(kill_.is_pulled ? kill_.reason
                              : goes_on       ? FlightRecorder::kRoutine
                                              : "exit"));
  }
  const std::lock_guard lock(state_.mutex);
  state_.figures.renewals += goes_on ? 1 : 0;
  return goes_on;
}

void AgentSession::NoteSave(const absl::StatusOr<std::string>& path) {
  if (!path.ok()) return SayError(Explain(path.status(), "the flight recorder was not saved"));
  Say("saved " + *path);
  const std::lock_guard lock(state_.mutex);
  ++state_.figures.saved_captures;
}

void AgentSession::WatchDisk() {
  if (has_disk_failed_ || flight_.status().ok()) return;
  has_disk_failed_ = true;
  SayError(Explain(flight_.status(), "the flight recorder has stopped for up to ten minutes"));
  const std::lock_guard lock(state_.mutex);
  state_.figures.is_recording = false;
}

}  // namespace torchtrace
