#include "target/address_space.h"

#include <unistd.h>

#include <algorithm>

namespace torchtrace {

absl::StatusOr<AddressSpace> AddressSpace::Open(pid_t pid) {
  const auto explained = [](const absl::Status& status) {
    return Problem(status.code(), CauseOf(status),
                   absl::IsPermissionDenied(status) ? kRemedyForAccess : "");
  };
  TT_ASSIGN_OR_RETURN(std::vector<Mapping> mappings, ReadMappings(pid));
  absl::StatusOr<PageMap> pages = PageMap::Open(pid);
  if (!pages.ok()) return explained(pages.status());
  AddressSpace space(pid, *std::move(pages), std::move(mappings));
  if (!space.memory_.status().ok()) return explained(space.memory_.status());
  return space;
}

void AddressSpace::Refresh() { mappings_ = ReadMappings(pid_).value_or(std::vector<Mapping>()); }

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
    const Mapping* mapping = MappingAt(at);
    if (mapping == nullptr || mapping->is_anonymous()) break;
    const size_t wanted = std::min(size - bytes.size(), kPageBytes - at % kPageBytes);
    std::string part(wanted, '\0');
    ssize_t read = -1;
    if (pages_.Populated({at, at + 1}).empty()) {
      const auto [file, is_new] = files_.try_emplace(mapping->file);
      if (is_new) file->second = OpenMappedFile(pid_, *mapping).value_or(UniqueFd());
      read = pread(file->second.get(), part.data(), wanted,
                   static_cast<off_t>(mapping->offset + at - mapping->start));
    }
    if (read < 0) read = static_cast<ssize_t>(memory_.Read(at, wanted, part).size());
    bytes.append(part, 0, read);
    if (static_cast<size_t>(read) < wanted) break;
  }
  return bytes;
}

}  // namespace torchtrace
