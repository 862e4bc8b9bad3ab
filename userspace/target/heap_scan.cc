#include "target/heap_scan.h"

#include <algorithm>
#include <utility>

#include "target/glibc_chunk.h"

namespace torchtrace {
namespace {

constexpr uint64_t kLargestRead = 256 << 10;
// A smaller block costs less to read than to step over.
constexpr uint64_t kLargeBlock = 32 << 10;

// Where a large block of glibc's that starts in `bytes` ends, or 0. It is a guess from one word,
// which is why the block is only put off.
uint64_t EndOfLargeBlock(uint64_t address, std::string_view bytes, uint64_t limit) {
  constexpr uint64_t kTensorAlignment = 64;
  for (uint64_t at = AlignDown(bytes.size(), kChunkAlignment); at > 0;) {
    at -= kChunkAlignment;
    const ChunkHeader header = ChunkHeaderAt(bytes, at);
    if (header.size() < kLargeBlock || header.size() > limit - address - at ||
        header.size() % kChunkAlignment != 0 || header.is_mapped())
      continue;
    // Aligning a tensor's block can leave a small free chunk before it.
    const bool follows_padding = (address + at + kChunkHeaderBytes) % kTensorAlignment == 0 &&
                                 header.previous_size >= kSmallestChunk &&
                                 header.previous_size <= 2 * kTensorAlignment;
    if (header.previous_in_use() || follows_padding) return address + at + header.size();
  }
  return 0;
}

}  // namespace

bool HeapScan::Run(Visitor visit, StopCondition should_stop) {
  std::vector<Range> ranges;
  for (const Mapping& mapping : space_.mappings()) {
    if (!mapping.writable || mapping.shared || !mapping.is_anonymous()) continue;
    if (should_stop()) return false;
    const std::vector<Range> runs = space_.pages().Populated(mapping.range());
    ranges.insert(ranges.end(), runs.begin(), runs.end());
  }
  for (const uint64_t stride : {1U << 20, 128U << 10, 16U << 10, 0U}) {
    Round round{stride, visit, should_stop};
    for (const Range range : ranges) {
      if (!Walk(range, round)) return false;
    }
    ranges = std::move(round.put_off);
  }
  return true;
}

bool HeapScan::Walk(Range range, Round& round) {
  const Mapping* mapping = space_.MappingAt(range.start);
  const bool may_hold_mapped_blocks = mapping != nullptr && mapping->path != "[heap]";
  uint64_t read_size = kPageBytes;
  for (uint64_t at = range.start; at < range.end;) {
    const Range data = data_.AtOrAfter(at).value_or(Range{range.end, range.end});
    if (data.start <= at) {
      at = data.end;
      read_size = kPageBytes;
      continue;
    }
    if (round.should_stop()) return false;
    const uint64_t start = AlignDown(at, kChunkAlignment);
    at = std::min({AlignDown(start + read_size, kPageBytes), data.start, range.end});
    const std::string_view bytes = space_.memory().Read(start, at - start, buffer_);
    if (bytes.size() < at - start) {  // It has been unmapped since. Go on after that page.
      at = std::min(at, AlignDown(start + bytes.size(), kPageBytes) + kPageBytes);
    }
    if (may_hold_mapped_blocks) ExcludeMappedBlock(start, bytes);
    const bool has_objects = round.visit(start, bytes);
    read_size = std::min(2 * read_size, kLargestRead);
    if (round.stride == 0 || data_.Contains(at)) continue;

    uint64_t resume = EndOfLargeBlock(start, bytes, mapping != nullptr ? mapping->end : range.end);
    if (resume <= at && !has_objects) resume = at + round.stride;
    if (resume = std::min(resume, range.end); resume <= at) continue;
    round.put_off.push_back({std::exchange(at, resume), resume});
    read_size = kPageBytes;
  }
  return true;
}

// glibc gives a very large block a mapping of its own, which then holds no other object.
void HeapScan::ExcludeMappedBlock(uint64_t address, std::string_view bytes) {
  for (uint64_t page = AlignUp(address, kPageBytes); page < address + bytes.size();
       page += kPageBytes) {
    const ChunkHeader header = ChunkHeaderAt(bytes, page - address);
    const Mapping* mapping = header.starts_own_mapping() ? space_.MappingAt(page) : nullptr;
    if (mapping != nullptr && header.size() >= 2 * kLargeBlock &&
        header.size() <= mapping->end - page) {
      data_.Add({page, page + header.size()});
    }
  }
}

}  // namespace torchtrace
