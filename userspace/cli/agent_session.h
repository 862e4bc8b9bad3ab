// One of the agent's recordings: sends its records to the monitor and the flight recorder, and says
// when the latter is saved and when the recording is worn out.
#pragma once

#include <optional>
#include <string>
#include <vector>
#include "cli/agent_state.h"
#include "cli/flight_recorder.h"
#include "record/recorder.h"

namespace torchtrace {

class AgentSession final : public RecordSink, public RecordingObserver {
 public:
  // Gives the state a new monitor. `greeting` is said once tracing is live, unless it is empty.
  AgentSession(AgentState& state, FlightRecorder& flight, std::string greeting);

  void Consume(const Record& record) override;
  void OnWaiting() override {}
  absl::Status OnLive(const std::vector<const Process*>& traced) override;
  absl::Status OnProgress(const Progress& progress) override;
  bool HasEnough() const override { return is_worn_; }
  void OnSignal(const Signal& signal) override;

  // After the last record. Returns whether the agent should go on with another recording.
  bool Conclude();

 private:
  // A job that is killed over and over must not push out all other saves within seconds.
  struct Trigger {
    std::string_view reason;
    Nanos rest = 0;
    bool is_pulled = false;
    Nanos free_at = 0;
  };

  void NoteSave(const absl::StatusOr<std::string>& path);
  void WatchDisk();

  AgentState& state_;
  FlightRecorder& flight_;
  std::string greeting_;
  Trigger kill_{"oom-kill", 10 * kSecond};
  Trigger refusal_{"gpu-oom", 300 * kSecond};
  Trigger request_{"signal"};
  size_t notices_ = 0;
  bool has_seen_process_ = false;
  bool has_disk_failed_ = false;
  bool is_worn_ = false;
  bool is_stopped_ = false;
  Nanos trimmed_at_ = 0;
};

}  // namespace torchtrace
