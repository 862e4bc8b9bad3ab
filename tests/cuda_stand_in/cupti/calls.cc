// CUPTI's exported functions: those that PyTorch links to, and those that a tracer is likely to
// use.
#include <cupti_activity.h>
#include <cupti_version.h>

#include "core/api_names.h"
#include "core/support.h"
#include "cupti/records.h"
#include "cupti/session.h"

namespace cuda_stand_in {
namespace {

// For settings that change nothing here.
CUptiResult AcceptSetting() {
  Session::ForCall();
  return CUPTI_SUCCESS;
}

const char* NameOfResult(CUptiResult result) {
  switch (result) {
    case CUPTI_SUCCESS:
      return "CUPTI_SUCCESS";
    case CUPTI_ERROR_INVALID_PARAMETER:
      return "CUPTI_ERROR_INVALID_PARAMETER";
    case CUPTI_ERROR_INVALID_OPERATION:
      return "CUPTI_ERROR_INVALID_OPERATION";
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      return "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
    default:
      return "CUPTI_ERROR_UNKNOWN";
  }
}

}  // namespace

extern "C" {

CUptiResult cuptiGetVersion(uint32_t* version) {
  Session::ForCall();
  *version = static_cast<uint32_t>(
      NumberFromEnvironment("CUDA_STAND_IN_CUPTI_VERSION", CUPTI_API_VERSION));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  Session::ForCall();
  *text = NameOfResult(result);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  Session::ForCall().Finalize();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* data) {
  return Session::ForCall().Subscribe(handle, callback, data);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  return Session::ForCall().Unsubscribe(handle);
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return Session::ForCall().EnableCallback(handle, domain, id, enable);
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
  return Session::ForCall().EnableDomain(handle, domain, enable);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  Session::ForCall();
  const std::vector<ApiName>& names = ApiNames(domain);
  if (!name || id >= names.size() || !names[id].versioned) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names[id].versioned;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return Session::ForCall().EnableKind(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Session::ForCall().EnableKind(kind, false);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
  return Session::ForCall().EnableCallRecords(CUPTI_CB_DOMAIN_DRIVER_API, id, enable);
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  return Session::ForCall().EnableCallRecords(CUPTI_CB_DOMAIN_RUNTIME_API, id, enable);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  Session& session = Session::ForCall();
  if (!request || !complete) return CUPTI_ERROR_INVALID_PARAMETER;
  session.buffers.RegisterCallbacks(request, complete);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc read) {
  Session& session = Session::ForCall();
  if (!read) return CUPTI_ERROR_INVALID_PARAMETER;
  session.buffers.SetClock(ClientClock(read));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  return Session::ForCall().Flush(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_bytes,
                                       CUpti_Activity** record) {
  Session::ForCall();
  if (!buffer || !record) return CUPTI_ERROR_INVALID_PARAMETER;
  uint8_t* next = buffer;
  if (*record) {
    const size_t bytes = RecordBytes((*record)->kind);
    if (bytes == 0) return CUPTI_ERROR_INVALID_KIND;
    next = reinterpret_cast<uint8_t*>(*record) + bytes;
  }
  if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  Session& session = Session::ForCall();
  if (!dropped) return CUPTI_ERROR_INVALID_PARAMETER;
  *dropped = session.buffers.TakeDroppedCount();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                   uint64_t id) {
  Session::ForCall();
  Session::ExternalIds(kind).push_back(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                  uint64_t* last) {
  Session::ForCall();
  std::vector<uint64_t>& ids = Session::ExternalIds(kind);
  if (ids.empty()) return CUPTI_ERROR_QUEUE_EMPTY;
  if (last) *last = ids.back();
  ids.pop_back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  Session::ForCall().uses_system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void*) {
  return AcceptSetting();
}
CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t) { return AcceptSetting(); }

}  // extern "C"
}  // namespace cuda_stand_in
