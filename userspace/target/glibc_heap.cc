#include "target/glibc_heap.h"

#include <algorithm>
#include <array>

#include "target/glibc_chunk.h"

namespace torchtrace {
namespace {

bool IsPlausible(const ChunkHeader& header) {
  constexpr uint64_t kLargestChunk = uint64_t{1} << 40;
  return header.size() >= kSmallestChunk && header.size() < kLargestChunk &&
         header.size() % kChunkAlignment == 0 && !header.is_mapped();
}

// A free chunk's size is repeated at its end.
bool Follows(const ChunkHeader& next, const ChunkHeader& chunk) {
  return IsPlausible(next) && (next.previous_in_use() || next.previous_size == chunk.size());
}

// A heap ends with its unused rest, or with two marks too small to be chunks.
bool IsLast(uint64_t address, const ChunkHeader& chunk, Range heap) {
  return address + chunk.size() + kSmallestChunk >= heap.end;
}

bool StartsSoundRun(const ResidentReader& reader, uint64_t address, ChunkHeader chunk, Range heap) {
  constexpr int kLinks = 8;
  for (int link = 0; link < kLinks; ++link) {
    if (IsLast(address, chunk, heap)) return address + chunk.size() <= heap.end;
    address += chunk.size();
    const ChunkHeader next = ChunkHeaderAt(reader.Peek(address, kChunkHeaderBytes), 0);
    if (!Follows(next, chunk)) return false;
    chunk = next;
  }
  return true;
}

// `tries` bounds what data that looks like chunks can cost.
uint64_t FindSoundRun(ResidentReader& reader, uint64_t from, Range heap, int& tries) {
  for (uint64_t at = from; tries > 0 && (at = reader.NextResident(at)) < heap.end;
       at += kChunkAlignment) {
    const std::string_view bytes = reader.At(at, kChunkHeaderBytes);
    if (bytes.empty()) break;  // The heap has shrunk.
    const ChunkHeader header = ChunkHeaderAt(bytes, 0);
    if (!IsPlausible(header) || header.size() > heap.end - at) continue;
    --tries;
    if (StartsSoundRun(reader, at, header, heap)) return at;
  }
  return heap.end;
}

}  // namespace

void WalkHeap(ResidentReader& reader, Range heap, absl::FunctionRef<bool(const Chunk&)> visit) {
  constexpr size_t kChunkStartBytes = kChunkHeaderBytes + 3 * kWordBytes;
  int tries = 200'000;
  for (uint64_t at = FindSoundRun(reader, heap.start, heap, tries); at < heap.end;) {
    const std::string_view bytes = reader.At(at, kChunkStartBytes);
    const ChunkHeader header = ChunkHeaderAt(bytes, 0);
    Chunk chunk{.range = {at, std::min(at + header.size(), heap.end)},
                .first_word = ValueAt(bytes, kChunkHeaderBytes),
                .third_word = ValueAt(bytes, kChunkHeaderBytes + 2 * kWordBytes)};
    if (IsPlausible(header) && IsLast(at, header, heap)) {
      visit(chunk);
      return;
    }
    const ChunkHeader next = IsPlausible(header)
                                 ? ChunkHeaderAt(reader.At(chunk.range.end, kChunkStartBytes), 0)
                                 : header;
    if (!Follows(next, header)) {
      at = FindSoundRun(reader, at + kChunkAlignment, heap, tries);
      continue;
    }
    chunk.is_live = next.previous_in_use();
    if (!visit(chunk)) return;
    at = chunk.range.end;
  }
}

std::optional<Range> ThreadHeapAt(uint64_t address, std::string_view header) {
  constexpr uint64_t kHeapAlignment = 64 << 20;
  // Its arena, which lies just after the header of the arena's first heap; the heap before it; its
  // size; and how much of it is writable.
  const auto [arena, previous, size, writable] = ValueAt<std::array<uint64_t, 4>>(header, 0);
  const bool is_heap =
      address % kHeapAlignment == 0 && arena % kHeapAlignment >= kHeapHeaderBytes &&
      arena % kHeapAlignment <= 2 * kHeapHeaderBytes && previous % kHeapAlignment == 0 &&
      size > 0 && size <= writable && writable <= kHeapAlignment && size % kPageBytes == 0;
  return is_heap ? std::optional(Range{address, address + size}) : std::nullopt;
}

}  // namespace torchtrace
