#include "cupti_shim/api_calls.h"

#include <unistd.h>

#include <cstring>
#include <initializer_list>

#include "cupti_shim/markers.h"
#include "cupti_shim/waiting.h"

namespace torchtrace::shim {
namespace {

constexpr CUpti_CallbackDomain kDomains[] = {CUPTI_CB_DOMAIN_RUNTIME_API,
                                             CUPTI_CB_DOMAIN_DRIVER_API};

// A thread's outermost call. Calls are matched by correlation id and not by depth, because an entry
// or an exit goes unseen when collection starts or stops during a call.
struct OpenCall {
  uint32_t correlation;
  uint16_t id;
  uint16_t domain;  // 0 if there is none.
};
// Any other model allocates at a thread's first use.
[[gnu::tls_model("initial-exec")]] constinit thread_local OpenCall open_call = {};

// The runtime's and the driver's results are both ints, with 0 for success.
bool Succeeded(const CUpti_CallbackData& call) {
  return call.functionReturnValue == nullptr || *static_cast<int*>(call.functionReturnValue) == 0;
}

// BPF cannot read a page that the process has not touched.
void PageIn(const char* text) { asm volatile("" : : "r"(strlen(text))); }

}  // namespace

CUptiResult ApiCalls::Subscribe() { return cupti_.subscribe(&subscriber_, OnCall, this); }

CUptiResult ApiCalls::Enable() {
  // By name, which covers functions that are newer than the headers.
  for (const CUpti_CallbackDomain domain : kDomains) {
    for (CUpti_CallbackId id = 1; id < kMaxFunctions; ++id) {
      const char* name = nullptr;
      const bool exists = cupti_.get_callback_name(domain, id, &name) == CUPTI_SUCCESS;
      role(domain, id) = exists && name != nullptr ? RoleOf(name) : Role::kIgnored;
    }
  }
  open_captures_ = 0;
  has_launched_ = false;
  return SetEnabled(true);
}

void ApiCalls::Disable() { SetEnabled(false); }

void ApiCalls::Unsubscribe() { cupti_.unsubscribe(subscriber_); }

bool ApiCalls::FinalizeAfterNextCall(int limit_ms) {
  // The request comes last: no other call of CUPTI's may run beside cuptiFinalize.
  SetEnabled(true);
  finalized_ = false;
  process_to_finalize_ = getpid();
  while (!WaitUntil(limit_ms, [this] { return finalized_.load(); })) {
    const bool withdrawn = process_to_finalize_.exchange(0) != 0;
    if (withdrawn) return false;
  }
  return true;
}

ApiCalls::Role ApiCalls::RoleOf(const char* name) {
  if (strstr(name, "StreamBeginCapture") != nullptr) return Role::kBeginsCapture;
  if (strstr(name, "StreamEndCapture") != nullptr) return Role::kEndsCapture;
  const wire::CallKind kind = wire::KindOfCall(name);
  if (kind == wire::CallKind::kNone) return Role::kIgnored;
  return kind == wire::CallKind::kLaunch ? Role::kLaunch : Role::kOtherMarked;
}

// Fails only if CUPTI takes no function at all: one that it has retired must not end collection.
CUptiResult ApiCalls::SetEnabled(bool enabled) {
  CUptiResult result = CUPTI_ERROR_NOT_SUPPORTED;
  for (const CUpti_CallbackDomain domain : kDomains) {
    for (CUpti_CallbackId id = 1; id < kMaxFunctions; ++id) {
      if (role(domain, id) == Role::kIgnored) continue;
      const CUptiResult error = cupti_.enable_callback(enabled, subscriber_, domain, id);
      if (result != CUPTI_SUCCESS) result = error;
    }
  }
  return result;
}

void ApiCalls::OnCall(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                      const void* data) {
  if ((domain != kDomains[0] && domain != kDomains[1]) || id >= kMaxFunctions) return;
  auto& calls = *static_cast<ApiCalls*>(self);
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const bool within_open_call =
      open_call.domain != 0 && open_call.correlation == call.correlationId;
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (within_open_call) return;
    open_call = {call.correlationId, static_cast<uint16_t>(id), static_cast<uint16_t>(domain)};
    calls.Enter(calls.role(domain, id), call);
  } else if (within_open_call && open_call.id == id && open_call.domain == domain) {
    open_call = {};
    calls.Exit(calls.role(domain, id), call);
  }
}

void ApiCalls::Enter(Role role, const CUpti_CallbackData& call) {
  if (role != Role::kLaunch && role != Role::kOtherMarked) return;
  const bool capturing = open_captures_ > 0;
  if (role == Role::kLaunch && !capturing && !has_launched_) has_launched_ = true;
  PageIn(call.functionName);
  torchtrace_shim_call_begins(call.functionName, call.correlationId,
                              capturing ? wire::kDuringGraphCapture : 0);
}

void ApiCalls::Exit(Role role, const CUpti_CallbackData& call) {
  if (role == Role::kLaunch || role == Role::kOtherMarked) {
    torchtrace_shim_call_ends();
  } else if (role == Role::kBeginsCapture) {
    if (Succeeded(call)) ++open_captures_;
  } else if (role == Role::kEndsCapture) {
    // A failed capture ends too. This one may have begun before collection did.
    int open = open_captures_;
    while (open > 0 && !open_captures_.compare_exchange_weak(open, open - 1)) {
    }
  }
  if (process_to_finalize_ != 0 && open_captures_ == 0) FinalizeIfAsked();
}

void ApiCalls::FinalizeIfAsked() {
  pid_t process = getpid();  // A forked child inherits the request.
  if (!process_to_finalize_.compare_exchange_strong(process, 0)) return;
  cupti_.finalize();
  finalized_ = true;
}

}  // namespace torchtrace::shim
