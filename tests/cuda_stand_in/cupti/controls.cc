// What tests call, through tests/e2e/targets/gpu_stand_in.py, to disturb and question CUPTI. None
// of it counts as a call of CUPTI's.
#include "core/support.h"
#include "cupti/session.h"

namespace cuda_stand_in {

struct CuptiState {
  uint64_t calls;
  uint32_t subscribed;
  uint32_t callbacks;
  uint32_t kinds;
  uint32_t finalized;
};

extern "C" {

void stand_in_cupti_state(CuptiState* state) {
  const auto& session = Immortal<Session>();
  *state = {session.calls, session.IsSubscribed(), session.EnabledCallbacks(),
            session.EnabledKinds(), session.finalizations};
}

void stand_in_drop_records(uint64_t count) { Immortal<Session>().buffers.DropNext(count); }

void stand_in_set_next_correlation(uint32_t id) { Immortal<Session>().next_correlation = id; }

CUptiResult stand_in_other_client(bool subscribe) {
  static CUpti_SubscriberHandle handle;
  auto& session = Immortal<Session>();
  return subscribe ? session.Subscribe(&handle, nullptr, nullptr) : session.Unsubscribe(handle);
}

}  // extern "C"
}  // namespace cuda_stand_in
