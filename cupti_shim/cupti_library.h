// Finds libcupti at run time.
#pragma once

#include <cupti.h>

#include <cstdint>

#include "cupti_shim/wire.h"

namespace torchtrace::shim {

struct Outcome {
  wire::State state = wire::State::kCollecting;
  CUptiResult error = CUPTI_SUCCESS;

  bool ok() const { return state == wire::State::kCollecting; }
};

struct Cupti {
  uint32_t version = 0;
  decltype(&cuptiSubscribe) subscribe = nullptr;
  decltype(&cuptiUnsubscribe) unsubscribe = nullptr;
  decltype(&cuptiGetCallbackName) get_callback_name = nullptr;
  decltype(&cuptiEnableCallback) enable_callback = nullptr;
  decltype(&cuptiActivityRegisterCallbacks) register_buffer_callbacks = nullptr;
  decltype(&cuptiActivityEnable) enable_activity = nullptr;
  decltype(&cuptiActivityDisable) disable_activity = nullptr;
  decltype(&cuptiActivityFlushAll) flush = nullptr;
  decltype(&cuptiActivityGetNextRecord) next_record = nullptr;
  decltype(&cuptiActivityGetNumDroppedRecords) take_dropped = nullptr;
  decltype(&cuptiFinalize) finalize = nullptr;
};

// Whether the process has loaded the CUDA driver. No function of CUPTI's may be called before:
// version 13.2 overflows the stack in each of them if it finds no driver that it can use.
bool DriverIsLoaded();

// Fills `cupti` from the libcupti that the process has, or else from one that suits its driver.
Outcome LoadCupti(Cupti& cupti);

// Fills `cupti` from a handle of dlopen's.
Outcome BindCupti(void* library, Cupti& cupti);

}  // namespace torchtrace::shim
