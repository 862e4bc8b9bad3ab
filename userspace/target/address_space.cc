#include "target/address_space.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace torchtrace {

absl::StatusOr<AddressSpace> AddressSpace::Open(pid_t pid) {
  const auto explained = [](const absl::Status& status) {
    if (!absl::IsPermissionDenied(status))
      return Problem(absl::StatusCode::kNotFound, CauseOf(status));
    return Problem(status.code(), CauseOf(status), kRemedyForAccess);
  };
  TT_ASSIGN_OR_RETURN(std::vector<Mapping> mappings, ReadMappings(pid));
  if (mappings.empty()) {
    return Problem(absl::StatusCode::kNotFound, fmt::format("process {} has no memory", pid),
                   "It is exiting, or is one of the kernel's threads.");
  }
  absl::StatusOr<PageMap> pages = PageMap::Open(pid);
  if (!pages.ok()) return explained(pages.status());
  AddressSpace space(pid, *std::move(pages), std::move(mappings));
  if (!space.memory_.status().ok()) return explained(space.memory_.status());
  return space;
}

void AddressSpace::Refresh(MappingDetail detail) {
  mappings_ = ReadMappings(pid_, detail).value_or(std::vector<Mapping>());
}

absl::Status AddressSpace::Gone() const {
  return Problem(absl::StatusCode::kNotFound,
                 fmt::format("process {} exited or called exec while it was read", pid_),
                 "If it still runs, try again.");
}

const Mapping* AddressSpace::MappingAt(uint64_t address) const {
  const auto found =
      std::upper_bound(mappings_.begin(), mappings_.end(), address,
                       [](uint64_t at, const Mapping& mapping) { return at < mapping.end; });
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

std::string AddressSpace::ReadConstant(uint64_t address, size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const uint64_t at = address + bytes.size();
    const std::string& page = ConstantPage(at - at % kPageBytes);
    if (page.size() <= at % kPageBytes) break;
    bytes.append(page, at % kPageBytes, size - bytes.size());
  }
  return bytes;
}

const std::string& AddressSpace::ConstantPage(uint64_t address) {
  constexpr size_t kMaxPages = 4096;
  if (constant_pages_.size() >= kMaxPages) constant_pages_.clear();
  const auto [entry, is_new] = constant_pages_.try_emplace(address);
  std::string& page = entry->second;
  const Mapping* mapping = is_new ? MappingAt(address) : nullptr;
  if (mapping == nullptr || mapping->is_anonymous()) return page;
  if (pages_.Populated({address, address + 1}).empty()) {
    const auto [file, is_unopened] = files_.try_emplace(mapping->file);
    if (is_unopened) file->second = OpenMappedFile(pid_, *mapping).value_or(UniqueFd());
    page.resize(kPageBytes);
    const auto offset = static_cast<off_t>(mapping->offset + address - mapping->start);
    if (pread(file->second.get(), page.data(), kPageBytes, offset) >= 0) return page;
  }
  return page = memory_.Read(address, kPageBytes);
}

}  // namespace torchtrace
