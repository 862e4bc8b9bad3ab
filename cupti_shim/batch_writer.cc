#include "cupti_shim/batch_writer.h"

#include <cstring>

#include "cupti_shim/markers.h"

namespace torchtrace::shim {

static_assert(sizeof(wire::Name) + wire::kMaxNameBytes <= wire::kMaxBatchBytes);

uint64_t BatchWriter::AddName(const char* name) {
  if (name == nullptr) name = "";
  // All of a kernel's records point to one copy of its name.
  const auto key = reinterpret_cast<uint64_t>(name);
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t& added = added_keys_[key * kGoldenRatio >> (64 - kKeySlotBits)];
  if (added == key) return key;
  added = key;

  const size_t length = strnlen(name, wire::kMaxNameBytes);
  const size_t bytes = sizeof(wire::Name) + (length + 7) / 8 * 8;
  const wire::Name header = {{wire::EntryType::kName, static_cast<uint32_t>(bytes)}, key, length};
  std::byte* entry = Reserve(bytes);
  memset(entry + bytes - 8, 0, 8);  // The padding.
  memcpy(entry, &header, sizeof(header));
  memcpy(entry + sizeof(header), name, length);
  return key;
}

void BatchWriter::AddWork(const wire::Work& work) {
  memcpy(Reserve(sizeof(work)), &work, sizeof(work));
}

std::byte* BatchWriter::Reserve(size_t bytes) {
  if (used_ + bytes > sizeof(batch_)) Send();
  used_ += bytes;
  return batch_ + used_ - bytes;
}

void BatchWriter::Send() {
  if (used_ > 0) torchtrace_shim_batch(batch_, used_);
  used_ = 0;
}

}  // namespace torchtrace::shim
