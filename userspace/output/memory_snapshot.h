// Tensors' lives as a snapshot of PyTorch's caching allocator, which its memory_viz shows.
#pragma once

#include <cstddef>

#include "analysis/query.h"
#include "output/byte_stream.h"

namespace torchtrace {

// The viewer cannot show more. The latest are kept.
inline constexpr size_t kMaxSnapshotLives = 100'000;

struct SnapshotExport {
  std::vector<std::string> devices;  // In words. With none, nothing is written.
  bool is_cut = false;
};

absl::StatusOr<SnapshotExport> WriteMemorySnapshot(const Survey& survey, CaptureSource source,
                                                   ByteStream& out);

}  // namespace torchtrace
