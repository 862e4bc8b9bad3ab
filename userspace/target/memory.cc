#include "target/memory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace torchtrace {

// Not process_vm_readv, which pins what it reads. Pinning a page that is shared with a forked child
// makes the kernel copy it, and so would grow the job's memory.
ProcessMemory::ProcessMemory(pid_t pid)
    : file_(std::make_shared<absl::StatusOr<UniqueFd>>(
          OpenForReading(fmt::format("/proc/{}/mem", pid)))) {}

std::string ProcessMemory::Read(uint64_t address, size_t size) const {
  std::string bytes;
  bytes.resize(Read(address, size, bytes).size());
  return bytes;
}

std::string_view ProcessMemory::Read(uint64_t address, size_t size, std::string& buffer) const {
  if (!file_->ok() || address < kPageBytes) return {};
  if (buffer.size() < size) buffer.resize(size);
  const ssize_t read = pread((*file_)->get(), buffer.data(), size, static_cast<off_t>(address));
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(read, 0))};
}

uint64_t ProcessMemory::Word(uint64_t address) const {
  return ValueAt(Read(address, kWordBytes), 0);
}

std::optional<std::string> ProcessMemory::CString(uint64_t address, size_t limit) const {
  std::string text = Read(address, limit);
  const size_t end = text.find('\0');
  if (end == std::string::npos) return std::nullopt;
  text.resize(end);
  return text;
}

}  // namespace torchtrace
