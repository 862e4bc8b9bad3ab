// Takes censuses of the traced processes: at the start, now and then, and at the end. One runs at a
// time, on a thread of its own, so that events are drained meanwhile.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>

#include "analysis/snapshot.h"
#include "record/event_pump.h"
#include "record/notices.h"
#include "target/process_layout.h"

namespace torchtrace {

class Inspector {
 public:
  // Told the time from which the process's records count.
  using Opener = std::function<void(Nanos)>;

  Inspector(EventTranslator& translator, EventPump& pump, Notices& notices)
      : translator_(translator), pump_(pump), notices_(notices) {}
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector() { Cancel(); }

  // `open`, if given, is called when the first census is done, just before its records.
  void Watch(ProcessId process, const TargetInfo& target, Nanos first_due, Opener open = nullptr);
  // The process has gained code.
  void Describe(ProcessId process, const TargetInfo& target);
  void Forget(ProcessId process);

  // Takes in a census that is done, and starts one that is due. Does not block.
  void Update();
  // Takes the last censuses, as far as a short time allows. Their records get the time `end`.
  void Conclude(Nanos end);

  // Whether a process is still waiting to be opened.
  bool is_opening() const;

 private:
  struct Watched {
    TargetInfo target;
    Nanos due = 0;
    Opener open;
    Nanos cost = 0;
    bool has_failed = false;
  };
  struct Running {
    ProcessId process;
    Nanos started;
    std::shared_ptr<std::atomic<Nanos>> deadline;
    std::future<absl::StatusOr<TensorCensus>> result;
  };

  void Start(ProcessId process, Nanos deadline);
  void Finish(std::optional<Nanos> end);
  void Cancel();

  EventTranslator& translator_;
  EventPump& pump_;
  Notices& notices_;
  std::map<ProcessId, Watched> watched_;
  std::optional<Running> running_;
  Nanos rest_until_ = 0;
};

}  // namespace torchtrace
