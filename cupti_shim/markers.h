// The functions that the tracer probes. wire.h says what each means.
#pragma once

#include <cstdint>

extern "C" {
void torchtrace_shim_call_begins(const char* name, uint64_t correlation, uint64_t flags);
void torchtrace_shim_call_ends();
void torchtrace_shim_batch(const void* batch, uint64_t bytes);
void torchtrace_shim_collect();
void torchtrace_shim_finalize();
}

namespace torchtrace::shim {

template <typename Function>
bool IsProbed(Function* marker) {
  constexpr uint8_t kNop = 0x90;
  return *reinterpret_cast<const volatile uint8_t*>(marker) != kNop;
}

inline bool TracerWantsCollection() {
  return (IsProbed(torchtrace_shim_call_begins) || IsProbed(torchtrace_shim_collect)) &&
         IsProbed(torchtrace_shim_batch);
}

}  // namespace torchtrace::shim
