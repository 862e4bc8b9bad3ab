// Reads the traced processes' memory now and then, for a census of tensors or for a breakdown. One
// reading runs at a time, on a thread of its own, so that events are drained meanwhile.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>

#include "record/event_pump.h"
#include "record/notices.h"
#include "target/heap_scan.h"
#include "target/process_layout.h"

namespace torchtrace {

class Inspector {
 public:
  // Told the time from which the process's records count.
  using Opener = std::function<void(Nanos)>;

  Inspector(EventTranslator& translator, EventPump& pump, RecordSink& sink, Notices& notices)
      : translator_(translator), pump_(pump), sink_(sink), notices_(notices) {}
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector() { Cancel(); }

  // `open`, if given, is called when the first census is done, just before its records.
  void Watch(ProcessId process, const TargetInfo& target, Nanos first_due, Opener open = nullptr);
  // The process has gained code.
  void Describe(ProcessId process, const TargetInfo& target);
  void Forget(ProcessId process);

  // Takes in a reading that is done, and starts one that is due. Does not block.
  void Update();
  // Takes the last readings, as far as a short time allows. Their records get the time `end`.
  void Conclude(Nanos end);

  bool IsReading(ProcessId process) const { return running_ && running_->process == process; }
  // For a job whose own time pays for the readings.
  void SetRestPerCost(Nanos least) { rest_.least_per_cost = least; }
  // The same for one process, which does not hold up the readings of others.
  void SetRestPerCost(ProcessId process, Nanos least);
  // Otherwise a kind of reading that fails is given up for that process.
  void RetryFailuresAfter(Nanos time) { retry_after_ = time; }
  // Whether a process is still waiting to be opened.
  bool is_opening() const;

 private:
  enum Kind : uint8_t { kCensus, kBreakdown };
  // A reading runs on the other thread, and gives what is left to do on this one.
  using Recording = std::function<void(Nanos time)>;
  using Reading = std::function<absl::StatusOr<Recording>(AddressSpace&, HeapScan::StopCondition)>;

  struct Plan {
    Nanos due = 0;
    Nanos cost = 0;
    bool has_failed = false;
    Nanos failed_at = 0;
  };
  // After a reading. Its length is settled late, since only then does the job's load show truly.
  struct Rest {
    Nanos since = 0;
    Nanos work = 0;
    Nanos least_per_cost = 0;

    bool LastsAt(Nanos now, Nanos usual_per_cost) const {
      return now < since + work * std::max(least_per_cost, usual_per_cost);
    }
  };
  struct Watched {
    TargetInfo target;
    Nanos since = 0;
    Opener open;
    std::array<Plan, 2> plans;
    Rest rest;
  };
  struct Running {
    ProcessId process;
    Kind kind;
    Nanos started;
    std::shared_ptr<std::atomic<Nanos>> deadline;
    std::future<std::pair<absl::StatusOr<Recording>, Nanos>> result;  // With its processor time.
  };

  // Nothing if it is not to be taken at all.
  std::optional<Nanos> DueTime(ProcessId process, Kind kind, Nanos now);
  Reading PrepareCensus(ProcessId process);
  Reading PrepareBreakdown(ProcessId process);
  void Start(ProcessId process, Kind kind, Nanos deadline);
  void Finish(std::optional<Nanos> end);
  void Cancel();

  EventTranslator& translator_;
  EventPump& pump_;
  RecordSink& sink_;
  Notices& notices_;
  std::map<ProcessId, Watched> watched_;
  std::optional<Running> running_;
  std::optional<Nanos> retry_after_;
  Rest rest_;
  Nanos usual_rest_per_cost_ = 0;
  Nanos unrested_work_ = 0;
};

}  // namespace torchtrace
