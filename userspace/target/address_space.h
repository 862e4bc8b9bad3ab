// One look at a process's mappings, with the means to read them.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "target/mappings.h"
#include "target/memory.h"
#include "target/page_map.h"

namespace torchtrace {

class AddressSpace {
 public:
  static absl::StatusOr<AddressSpace> Open(pid_t pid);

  pid_t pid() const { return pid_; }
  const ProcessMemory& memory() const { return memory_; }
  const PageMap& pages() const { return pages_; }
  const std::vector<Mapping>& mappings() const { return mappings_; }

  // Reads the mappings again. If the process is gone, there are none.
  void Refresh(MappingDetail detail = MappingDetail::kPlace);
  // False once the process has exited or called exec.
  bool IsAlive() const { return !pages_.IsOrphaned(); }
  absl::Status Gone() const;
  // Null if there is none.
  const Mapping* MappingAt(uint64_t address) const;

  // From a library's constants. A page that the process has not touched is read from the file, so
  // that it does not become resident.
  std::string ReadConstant(uint64_t address, size_t size);

 private:
  AddressSpace(pid_t pid, PageMap pages, std::vector<Mapping> mappings)
      : pid_(pid), memory_(pid), pages_(std::move(pages)), mappings_(std::move(mappings)) {}

  const std::string& ConstantPage(uint64_t address);

  pid_t pid_;
  ProcessMemory memory_;
  PageMap pages_;
  std::vector<Mapping> mappings_;
  std::map<FileId, UniqueFd> files_;
  absl::flat_hash_map<uint64_t, std::string> constant_pages_;
};

}  // namespace torchtrace
