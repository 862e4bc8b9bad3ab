// Has a thread that is stopped at a safe point load a library and start it.
#pragma once

#include <string>

#include "base/status.h"
#include "target/borrowed_thread.h"
#include "target/glibc_runtime.h"
#include "target/memory.h"
#include "target/process.h"

namespace torchtrace {

struct LibraryToLoad {
  std::string path;  // Absolute, as the tracer sees it.
  std::string bytes;
  std::string start_symbol;
};

class LibraryLoader {
 public:
  LibraryLoader(const Process& process, const ProcessMemory& memory, const GlibcRuntime& glibc,
                BorrowedThread& thread)
      : process_(process), memory_(memory), glibc_(glibc), thread_(thread) {}

  // By its path if that works, and else from a copy in memory, if `may_copy`.
  absl::Status LoadAndStart(const LibraryToLoad& library, bool may_copy);

 private:
  absl::StatusOr<uint64_t> Load(const LibraryToLoad& library, bool may_copy);
  // The path by which the process can open the copy.
  absl::StatusOr<std::string> CopyIntoProcess(const LibraryToLoad& library);
  absl::StatusOr<std::string> WhyLoadingFailed(uint64_t placed_path);

  const Process& process_;
  const ProcessMemory& memory_;
  const GlibcRuntime& glibc_;
  BorrowedThread& thread_;
};

}  // namespace torchtrace
