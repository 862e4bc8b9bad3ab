#include "cupti/session.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <optional>

#include "core/api_names.h"
#include "core/devices.h"
#include "core/support.h"
#include "cupti/records.h"
#include "cupti/scoped_value.h"

// Never freed, since another thread may be about to call it.
struct CUpti_Subscriber_st {
  CUpti_CallbackFunc callback;
  void* data;
};

namespace cuda_stand_in {
namespace {

constexpr CUpti_CallbackDomain kDriverDomain = CUPTI_CB_DOMAIN_DRIVER_API;
constexpr CUpti_CallbackDomain kRuntimeDomain = CUPTI_CB_DOMAIN_RUNTIME_API;

// Of the callback that this thread is in. Calls made from a callback are not traced.
thread_local std::optional<CUpti_ApiCallbackSite> callback_site;

bool IsDomain(CUpti_CallbackDomain domain) {
  return domain > CUPTI_CB_DOMAIN_INVALID && domain < CUPTI_CB_DOMAIN_SIZE;
}

size_t CallbackIdCount(CUpti_CallbackDomain domain) {
  const size_t functions = ApiNames(domain).size();
  return functions ? functions : size_t{CUPTI_CBID_RESOURCE_SIZE};
}

}  // namespace

Session& Session::ForCall() {
  auto& session = Immortal<Session>();
  ++session.calls;
  if (session.process_ == 0) {
    session.process_ = getpid();
    SetObserver(&session);
  }
  return session;
}

CUptiResult Session::Subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                               void* data) {
  if (!handle) return CUPTI_ERROR_INVALID_PARAMETER;
  auto subscriber = std::make_unique<CUpti_Subscriber_st>(CUpti_Subscriber_st{callback, data});
  if (CUpti_SubscriberHandle none = nullptr;
      !subscriber_.compare_exchange_strong(none, subscriber.get()))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = subscriber.release();
  return CUPTI_SUCCESS;
}

CUptiResult Session::Unsubscribe(CUpti_SubscriberHandle handle) {
  if (!IsSubscriber(handle)) return CUPTI_ERROR_INVALID_PARAMETER;
  for (Switches& domain : callbacks_) domain.SetAll(false);
  subscriber_ = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult Session::EnableCallback(CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                    CUpti_CallbackId id, bool enable) {
  if (!IsSubscriber(handle) || !IsDomain(domain) || id == 0 || id >= CallbackIdCount(domain))
    return CUPTI_ERROR_INVALID_PARAMETER;
  callbacks_[domain].Set(id, enable);
  return CUPTI_SUCCESS;
}

CUptiResult Session::EnableDomain(CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                  bool enable) {
  if (!IsSubscriber(handle) || !IsDomain(domain)) return CUPTI_ERROR_INVALID_PARAMETER;
  callbacks_[domain].SetAll(enable, CallbackIdCount(domain));
  return CUPTI_SUCCESS;
}

uint32_t Session::EnabledCallbacks() const {
  uint32_t count = 0;
  for (const Switches& domain : callbacks_) count += domain.CountOn();
  return count;
}

CUptiResult Session::EnableKind(CUpti_ActivityKind kind, bool enable) {
  if (kind == CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
    return CUPTI_ERROR_INVALID_KIND;
  const bool mixes_kernel_kinds =
      (kind == CUPTI_ACTIVITY_KIND_KERNEL && kinds_.IsOn(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) ||
      (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kinds_.IsOn(CUPTI_ACTIVITY_KIND_KERNEL));
  if (enable && mixes_kernel_kinds) return CUPTI_ERROR_NOT_COMPATIBLE;
  kinds_.Set(kind, enable);
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER) call_records_[kDriverDomain].SetAll(enable);
  if (kind == CUPTI_ACTIVITY_KIND_RUNTIME) call_records_[kRuntimeDomain].SetAll(enable);
  return CUPTI_SUCCESS;
}

CUptiResult Session::EnableCallRecords(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                       bool enable) {
  if (id == 0 || id >= CallbackIdCount(domain)) return CUPTI_ERROR_INVALID_PARAMETER;
  call_records_[domain].Set(id, enable);
  return CUPTI_SUCCESS;
}

CUptiResult Session::Flush(bool forced) {
  if (getpid() != process_) AbortForMisuse("a flush in a forked child");
  return buffers.Flush(forced);
}

void Session::Finalize() {
  if (callback_site != CUPTI_API_EXIT)
    AbortForMisuse("cuptiFinalize outside the exit callback of an API call");
  SetObserver(nullptr);
  Unsubscribe(subscriber_);
  kinds_.SetAll(false);
  for (Switches& domain : call_records_) domain.SetAll(false);
  buffers.Reset();
  uses_system_thread_ids = false;
  process_ = 0;
  ++finalizations;
}

std::vector<uint64_t>& Session::ExternalIds(CUpti_ExternalCorrelationKind kind) {
  thread_local std::array<std::vector<uint64_t>, CUPTI_EXTERNAL_CORRELATION_KIND_SIZE> stacks;
  return stacks.at(kind);
}

bool Session::TracesCalls() const {
  return callbacks_[kDriverDomain].CountOn() || callbacks_[kRuntimeDomain].CountOn() ||
         call_records_[kDriverDomain].CountOn() || call_records_[kRuntimeDomain].CountOn();
}

void Session::OnEnter(ApiCall& call) {
  if (callback_site || !TracesCalls()) return;
  if (call.outer) call.correlation = call.outer->correlation;
  while (call.correlation == 0) call.correlation = next_correlation++;
  // A driver call under a runtime call has callbacks, but no record.
  if (!call.outer && call_records_[call.domain].IsOn(call.id)) {
    AddExternalIds(call.correlation);
    call.start = Now();
  }
  CallBack(call, CUPTI_API_ENTER);
}

// A callback that is switched during a call gives an entry with no exit, or the reverse.
void Session::OnExit(ApiCall& call) {
  if (callback_site) return;
  if (call.start && call_records_[call.domain].IsOn(call.id)) {
    const auto kind =
        call.domain == kDriverDomain ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
    const auto thread = uses_system_thread_ids ? static_cast<uint32_t>(gettid())
                                               : static_cast<uint32_t>(pthread_self());
    buffers.Add(RecordOfCall(call, kind, thread));
  }
  CallBack(call, CUPTI_API_EXIT);
}

void Session::OnWork(const Work& work) {
  CUpti_ActivityKind kind = ActivityKindOf(work);
  if (work.kind == WorkKind::kKernel && !kinds_.IsOn(kind)) kind = CUPTI_ACTIVITY_KIND_KERNEL;
  if (kinds_.IsOn(kind)) buffers.Add(RecordOfWork(work, kind), work.end());
}

void Session::CallBack(ApiCall& call, CUpti_ApiCallbackSite site) {
  const CUpti_Subscriber_st* subscriber = subscriber_;
  if (!subscriber || !subscriber->callback || !callbacks_[call.domain].IsOn(call.id)) return;
  const int device = CurrentDevice();
  const CUpti_CallbackData data{
      .callbackSite = site,
      .functionName = ApiNames(call.domain)[call.id].function.c_str(),
      .functionParams = call.parameters,
      .functionReturnValue = site == CUPTI_API_EXIT ? &call.result : nullptr,
      .symbolName = call.kernel_name,
      .context = ContextOf(device),
      .contextUid = ContextId(device),
      .correlationData = &call.client_data,
      .correlationId = call.correlation,
  };
  const ScopedValue in_callback(callback_site, std::optional(site));
  subscriber->callback(subscriber->data, call.domain, call.id, &data);
}

void Session::AddExternalIds(uint32_t correlation) {
  if (!kinds_.IsOn(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION)) return;
  for (int number = 0; number < CUPTI_EXTERNAL_CORRELATION_KIND_SIZE; ++number) {
    const auto kind = static_cast<CUpti_ExternalCorrelationKind>(number);
    if (const std::vector<uint64_t>& ids = ExternalIds(kind); !ids.empty()) {
      buffers.Add(
          {.external = {CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, kind, ids.back(), correlation}});
    }
  }
}

}  // namespace cuda_stand_in
