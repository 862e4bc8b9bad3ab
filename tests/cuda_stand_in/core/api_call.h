#pragma once

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

// The body of an exported function is `return DRIVER_CALL(name, arguments...).Run([&] { ... });`.
#define DRIVER_CALL(name, ...)                                   \
  cuda_stand_in::TypedCall<CUresult>(CUPTI_CB_DOMAIN_DRIVER_API, \
                                     CUPTI_DRIVER_TRACE_CBID_##name __VA_OPT__(, ) __VA_ARGS__)
#define RUNTIME_CALL(name, ...)          \
  cuda_stand_in::TypedCall<cudaError_t>( \
      CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name __VA_OPT__(, ) __VA_ARGS__)

namespace cuda_stand_in {

// One call of the driver or the runtime, from before its entry callback to after its exit callback.
class ApiCall {
 public:
  template <typename... Arguments>
  ApiCall(CUpti_CallbackDomain call_domain, CUpti_CallbackId call_id, const Arguments&... arguments)
      : domain(call_domain), id(call_id) {
    (Append<Arguments>(arguments), ...);
  }
  ApiCall(const ApiCall&) = delete;
  ApiCall& operator=(const ApiCall&) = delete;

  // False, with `result` set, if the driver cannot be used. Otherwise End must follow.
  bool Begin();
  void End();

  const CUpti_CallbackDomain domain;
  const CUpti_CallbackId id;
  alignas(8) std::byte parameters[128]{};  // Laid out as CUPTI's struct NAME_params.
  const char* kernel_name = nullptr;
  ApiCall* outer = nullptr;
  int result = 0;  // The driver and the runtime give the same numbers to the errors used here.

  // Set by the observer.
  uint32_t correlation = 0;
  uint64_t start = 0;
  uint64_t client_data = 0;

 private:
  template <typename T>
  void Append(const T& argument) {
    constexpr size_t kSize =
        sizeof(T);  // NOLINT(bugprone-sizeof-expression): handles are pointers.
    parameter_bytes_ = (parameter_bytes_ + alignof(T) - 1) / alignof(T) * alignof(T);
    std::memcpy(parameters + parameter_bytes_, &argument, kSize);
    parameter_bytes_ += kSize;
  }

  size_t parameter_bytes_ = 0;
};

template <typename Result>
class TypedCall : public ApiCall {
 public:
  using ApiCall::ApiCall;

  TypedCall& OfKernel(const char* name) {
    kernel_name = name;
    return *this;
  }

  // A body that cannot fail returns nothing.
  template <typename Body>
  Result Run(const Body& body) {
    if (Begin()) {
      if constexpr (std::is_void_v<decltype(body())>) {
        body();
      } else {
        result = body();
      }
      End();
    }
    return static_cast<Result>(result);
  }
};

// Of the call that this thread is in, or 0.
uint32_t CurrentCorrelation();

// What cudaGetLastError gives on this thread.
cudaError_t& LastRuntimeError();

}  // namespace cuda_stand_in
