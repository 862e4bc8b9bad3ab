#pragma once

#include <cupti_activity.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <vector>

#include "core/api_call.h"
#include "core/observer.h"
#include "cupti/buffers.h"

namespace cuda_stand_in {

// A switch for each callback id or activity kind, which any thread may read while another sets it.
class Switches {
 public:
  static constexpr uint32_t kCount = 2048;

  bool IsOn(uint32_t id) const { return id < kCount && on_[id]; }
  uint32_t CountOn() const { return count_on_; }
  void Set(uint32_t id, bool on) {
    if (on_.at(id).exchange(on) != on) count_on_ += on ? 1 : -1;
  }
  void SetAll(bool on, size_t count = kCount) {
    for (uint32_t id = 1; id < count; ++id) Set(id, on);
  }

 private:
  std::array<std::atomic<bool>, kCount> on_{};
  std::atomic<int> count_on_ = 0;
};

// What clients have asked of CUPTI, and the callbacks and records that follow from it.
class Session final : public Observer {
 public:
  // Every function of CUPTI's gets the session from this, and so starts it.
  static Session& ForCall();

  CUptiResult Subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data);
  CUptiResult Unsubscribe(CUpti_SubscriberHandle handle);
  CUptiResult EnableCallback(CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                             CUpti_CallbackId id, bool enable);
  CUptiResult EnableDomain(CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, bool enable);

  CUptiResult EnableKind(CUpti_ActivityKind kind, bool enable);
  CUptiResult EnableCallRecords(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool enable);
  CUptiResult Flush(bool forced);
  void Finalize();

  // This thread's stack.
  static std::vector<uint64_t>& ExternalIds(CUpti_ExternalCorrelationKind kind);

  void OnEnter(ApiCall& call) override;
  void OnExit(ApiCall& call) override;
  void OnWork(const Work& work) override;

  bool IsSubscribed() const { return subscriber_ != nullptr; }
  uint32_t EnabledCallbacks() const;
  uint32_t EnabledKinds() const { return kinds_.CountOn(); }

  Buffers buffers;
  std::atomic<uint64_t> calls = 0;
  std::atomic<uint32_t> finalizations = 0;
  std::atomic<uint32_t> next_correlation = 1;
  std::atomic<bool> uses_system_thread_ids = false;

 private:
  bool IsSubscriber(CUpti_SubscriberHandle handle) const { return handle && handle == subscriber_; }
  bool TracesCalls() const;
  void CallBack(ApiCall& call, CUpti_ApiCallbackSite site);
  void AddExternalIds(uint32_t correlation);

  std::atomic<pid_t> process_ = 0;
  std::atomic<CUpti_SubscriberHandle> subscriber_ = nullptr;
  std::array<Switches, CUPTI_CB_DOMAIN_SIZE> callbacks_;
  std::array<Switches, CUPTI_CB_DOMAIN_RUNTIME_API + 1> call_records_;
  Switches kinds_;
};

}  // namespace cuda_stand_in
