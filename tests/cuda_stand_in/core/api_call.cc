#include "core/api_call.h"

#include <atomic>

#include "core/initialization.h"
#include "core/observer.h"

namespace cuda_stand_in {
namespace {

std::atomic<Observer*> installed_observer;
thread_local ApiCall* innermost_call;
thread_local cudaError_t last_runtime_error;

}  // namespace

void SetObserver(Observer* observer) { installed_observer = observer; }
Observer* CurrentObserver() { return installed_observer; }

bool ApiCall::Begin() {
  const bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (!IsInitialized() && (!is_runtime || cuInit(0) != CUDA_SUCCESS)) {
    result = CUDA_ERROR_NOT_INITIALIZED;
    if (is_runtime) last_runtime_error = cudaErrorInitializationError;
    return false;
  }
  outer = innermost_call;
  innermost_call = this;
  if (Observer* observer = CurrentObserver()) observer->OnEnter(*this);
  return true;
}

void ApiCall::End() {
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && result != cudaSuccess && result != cudaErrorNotReady)
    last_runtime_error = static_cast<cudaError_t>(result);
  if (Observer* observer = CurrentObserver()) observer->OnExit(*this);
  innermost_call = outer;
}

uint32_t CurrentCorrelation() { return innermost_call ? innermost_call->correlation : 0; }

cudaError_t& LastRuntimeError() { return last_runtime_error; }

}  // namespace cuda_stand_in
