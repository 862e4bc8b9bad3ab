// One recording, from loading the probes to the last record.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "capture/records.h"
#include "record/job.h"
#include "record/sampler.h"
#include "record/signals.h"
#include "target/launched_command.h"
#include "target/load_holder.h"

namespace torchtrace {

struct RecordingLimits {
  std::optional<Nanos> duration;  // From when the first process is traced.
  std::optional<Nanos> wait;      // For a process to load libtorch.
};

struct Progress {
  Nanos time = 0;  // Every record before it has been given to the sink.
  Nanos elapsed = 0;
  uint64_t events = 0;
  uint64_t lost_events = 0;
  double used_ids = 0;  // The share of the recording's room for names, stacks and ops.
};

// An error from it ends the recording.
class RecordingObserver {
 public:
  virtual ~RecordingObserver() = default;
  // The processes are followed, but none has libtorch yet.
  virtual void OnWaiting() = 0;
  virtual absl::Status OnLive(const std::vector<const Process*>& traced) = 0;
  virtual absl::Status OnProgress(const Progress& progress) = 0;
  // Whether the records so far are all that was asked for.
  virtual bool HasEnough() const = 0;
  // The recording ends by itself if the signal asks it to.
  virtual void OnSignal(const Signal& /*signal*/) {}
};

class Recorder {
 public:
  // Loads and tests the probes, and touches no other process. It adds the machine's details to
  // `info`.
  static absl::StatusOr<std::unique_ptr<Recorder>> Create(RecordSink& sink, Signals& signals,
                                                          CaptureInfo info, ProbeOptions options);

  // Call one of these three.
  void AttachToAll(std::optional<Cgroup> cgroup);
  absl::Status Attach(const std::vector<pid_t>& pids);
  absl::Status Launch(LaunchedCommand& command, bool pause);

  // Until a limit, a signal or the job's end. The sink has its last record when this returns,
  // even with an error, and the probes are on their way out.
  absl::Status Run(const RecordingLimits& limits, RecordingObserver& observer);

  // Whether any process was traced.
  bool has_result() const { return job_.ever_traced(); }

  // After Run: waits for the launched command, passing on signals. Gives its exit status.
  int WaitForCommand();
  // What the command left running when it ended the recording by exiting.
  const std::vector<pid_t>& survivors() const { return survivors_; }
  bool command_is_running() const { return holder_ && !holder_->command_status(); }

 private:
  Recorder(std::unique_ptr<ProbePrograms> programs, RecordSink& sink, Signals& signals,
           ProbeOptions options)
      : signals_(signals),
        programs_(std::move(programs)),
        context_{*programs_, closer_, sink, std::move(options)} {}

  absl::Status Follow(const RecordingLimits& limits, RecordingObserver& observer);
  // Returns whether a signal asked to stop.
  bool TakeSignals(RecordingObserver* observer);
  Progress ProgressAt(Nanos now, Nanos live_since) const;
  void SweepIfDue();
  bool IsOver() const;
  absl::Status NothingTraced() const;
  void ReleaseCommand();
  void TendCommand(Nanos longest);

  Signals& signals_;
  std::unique_ptr<ProbePrograms> programs_;
  LinkCloser closer_;
  ProbeContext context_;
  Sampler sampler_{*programs_, context_.options.budget};
  Job job_{context_};
  std::vector<pid_t> roots_;
  std::vector<pid_t> survivors_;
  std::optional<LoadHolder> holder_;
  std::optional<JobFinder> finder_;
  Nanos last_sweep_ = 0;
  Nanos next_sweep_ = 0;
};

}  // namespace torchtrace
