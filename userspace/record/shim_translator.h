// Turns the batches of one process's CUPTI shim into records.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "capture/interner.h"
#include "cupti_shim/wire.h"
#include "record/notices.h"

namespace torchtrace {

class ShimTranslator {
 public:
  ShimTranslator(ProcessId process, RecordSink& sink, Interner& names, Notices& notices)
      : process_(process), sink_(sink), names_(names), notices_(notices) {}

  // The shim has marked a call, which the records have.
  void OnCall(Nanos time, uint32_t correlation);

  struct Arrival {
    Nanos time = 0;
    Nanos admitted = 0;        // Work that started before it is left out.
    Nanos clock_offset = 0;    // CLOCK_REALTIME less the records' clock.
    bool is_late = false;      // The recording has ended, so only work that it launched counts.
    Nanos unmarked_until = 0;  // The end, if that fell between windows, where no launch is seen.
  };
  void OnBatch(std::string_view batch, const Arrival& arrival);

  bool is_collecting() const { return state_ == wire::State::kCollecting; }
  bool has_spoken() const { return state_.has_value(); }

 private:
  struct KnownName {
    std::string mangled;
    NameId id = NameId::kNone;
  };

  void OnStatus(const wire::Status& status, const Arrival& arrival);
  void OnName(uint64_t key, std::string_view mangled);
  void OnWork(const wire::Work& work, const Arrival& arrival);
  void FollowClock(const Arrival& arrival);
  void SetState(wire::State state, Nanos time);
  NameId NameOf(const wire::Work& work);

  ProcessId process_;
  RecordSink& sink_;
  Interner& names_;
  Notices& notices_;
  std::optional<wire::State> state_;
  std::optional<uint32_t> last_correlation_;
  std::optional<Nanos> clock_offset_;
  absl::flat_hash_map<uint64_t, KnownName> kernel_names_;  // By the shim's key.
};

}  // namespace torchtrace
