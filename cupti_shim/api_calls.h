// CUPTI's callback API: marks the job's calls of the CUDA runtime and driver.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

#include "cupti_shim/cupti_library.h"

namespace torchtrace::shim {

class ApiCalls {
 public:
  explicit constexpr ApiCalls(const Cupti& cupti) : cupti_(cupti) {}

  CUptiResult Subscribe();
  CUptiResult Enable();
  void Disable();
  void Unsubscribe();
  // Has the job's next call run cuptiFinalize, which also unsubscribes. False if none came in time.
  bool FinalizeAfterNextCall(int limit_ms);

  // Whether a kernel was launched since ForgetLaunches.
  bool has_launched() const { return has_launched_; }
  void ForgetLaunches() { has_launched_ = false; }

 private:
  enum class Role : uint8_t { kIgnored, kLaunch, kOtherMarked, kBeginsCapture, kEndsCapture };
  // CUDA 13.2 has 846 driver functions.
  static constexpr CUpti_CallbackId kMaxFunctions = 2048;

  static Role RoleOf(const char* name);
  static void OnCall(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const void* data);
  std::atomic<Role>& role(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return roles_[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
  }
  CUptiResult SetEnabled(bool enabled);
  void Enter(Role role, const CUpti_CallbackData& call);
  void Exit(Role role, const CUpti_CallbackData& call);
  void FinalizeIfAsked();

  const Cupti& cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::atomic<Role> roles_[2][kMaxFunctions] = {};
  // Of all threads, as autograd's launch into a stream that another thread captures.
  std::atomic<int> open_captures_ = 0;
  std::atomic<bool> has_launched_ = false;
  std::atomic<pid_t> process_to_finalize_ = 0;
  std::atomic<bool> finalized_ = false;
};

}  // namespace torchtrace::shim
