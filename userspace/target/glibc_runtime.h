// The parts of a process's glibc that loading a library needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/ranges.h"
#include "base/status.h"
#include "target/address_space.h"

namespace torchtrace {

// Addresses in the process.
struct GlibcRuntime {
  uint64_t mmap = 0;
  uint64_t munmap = 0;
  uint64_t errno_location = 0;
  uint64_t signal_return = 0;

  // Before 2.34 these are libc's internal ones, which leave dlerror's state alone.
  uint64_t dlopen = 0;
  uint64_t dlsym = 0;
  uint64_t dlopen_mode = 0;
  // From errno to the thread's pointer to that state. 0 before 2.34.
  int64_t dlerror_offset = 0;
  // Before 2.34 these are libdl's, or 0 if it is not loaded.
  uint64_t public_dlopen = 0;
  uint64_t dlerror = 0;

  Range loader_globals;
};

enum class GlibcPart { kNone, kLibrary, kLoader };
GlibcPart GlibcPartOf(std::string_view path);

// Refuses a process that is static or has another C library.
absl::StatusOr<GlibcRuntime> FindGlibcRuntime(const AddressSpace& space);

// Some thread is in dlopen, dlclose, dl_iterate_phdr or the like.
bool IsLoaderLocked(const GlibcRuntime& glibc, const ProcessMemory& memory);

// All that a thread's stack may grow to. Nothing if `sp` is on some other stack.
std::optional<Range> OwnStack(const AddressSpace& space, uint64_t thread_pointer, uint64_t sp);

}  // namespace torchtrace
