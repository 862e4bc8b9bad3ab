#include "target/memory.h"

#include <sys/uio.h>

#include <algorithm>

namespace torchtrace {

std::string ProcessMemory::Read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever used in the other process.
  const iovec remote{reinterpret_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(process_vm_readv(pid_, &local, 1, &remote, 1, 0), 0));
  return bytes;
}

uint64_t ProcessMemory::Word(uint64_t address) const {
  return ValueAt(Read(address, sizeof(uint64_t)), 0);
}

std::optional<std::string> ProcessMemory::CString(uint64_t address, size_t limit) const {
  std::string text = Read(address, limit);
  const size_t end = text.find('\0');
  if (end == std::string::npos) return std::nullopt;
  text.resize(end);
  return text;
}

}  // namespace torchtrace
