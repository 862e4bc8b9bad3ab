#include "target/breakdown.h"

#include <elf.h>

#include <algorithm>

#include "target/cpp_classes.h"
#include "target/glibc_chunk.h"
#include "target/glibc_heap.h"
#include "target/page_tally.h"

namespace torchtrace {
namespace {

// CPython keeps small objects in pools, each of which starts with its size class and the offset of
// the last block that it has room for.
constexpr uint64_t kPoolBytes = 16 << 10;
constexpr size_t kPoolHeaderBytes = 48;

bool StartsPythonPool(uint64_t address, std::string_view header) {
  const uint64_t size_class = ValueAt<uint32_t>(header, 36);
  return address % kPoolBytes == 0 && size_class < 32 &&
         ValueAt<uint32_t>(header, 44) == kPoolBytes - 16 * (size_class + 1);
}

// A library's variables that start as zero lie in an anonymous mapping, which can merge with
// others.
RangeSet LibraryVariables(AddressSpace& space) {
  constexpr size_t kMaxSegments = 32;
  RangeSet variables;
  for (const Mapping& mapping : space.mappings()) {
    if (mapping.is_anonymous() || mapping.shared || mapping.offset != 0 ||
        mapping.path.starts_with("/dev/"))
      continue;
    const auto header =
        ValueAt<Elf64_Ehdr>(space.ReadConstant(mapping.start, sizeof(Elf64_Ehdr)), 0);
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) continue;
    const std::string table =
        space.ReadConstant(mapping.start + header.e_phoff,
                           std::min<size_t>(header.e_phnum, kMaxSegments) * sizeof(Elf64_Phdr));
    const uint64_t bias = header.e_type == ET_EXEC ? 0 : mapping.start;
    for (size_t at = 0; at < table.size(); at += sizeof(Elf64_Phdr)) {
      const auto segment = ValueAt<Elf64_Phdr>(table, at);
      const uint64_t start = bias + segment.p_vaddr;
      if (segment.p_type == PT_LOAD)
        variables.Add({start + segment.p_filesz, AlignUp(start + segment.p_memsz, kPageBytes)});
    }
  }
  return variables;
}

class Surveyor {
 public:
  Surveyor(AddressSpace& space, const TargetInfo& target, const BreakdownRequest& request,
           HeapScan::StopCondition should_stop)
      : space_(space),
        target_(target),
        request_(request),
        should_stop_(should_stop),
        classes_(space),
        variables_(LibraryVariables(space)),
        tally_(request) {}

  absl::StatusOr<MeasuredBreakdown> Measure() && {
    MappingUsage total;
    for (const auto& [mapping, rest] : JoinedMappings()) {
      if (mapping.usage.rss > 0) AddMapping(mapping, rest);
      if (should_stop_()) return Problem(absl::StatusCode::kResourceExhausted, "it took too long");
      total += mapping.usage;
    }
    MeasuredBreakdown measured = std::move(tally_).Finish(total.pss);
    measured.breakdown.swapped_bytes = total.swapped;
    measured.breakdown.nodes = nodes_;
    measured.breakdown.node_bytes = node_bytes_;
    measured.breakdown.allocator = target_.layout.allocator;
    measured.large_blocks = std::move(large_blocks_);
    return measured;
  }

 private:
  // mprotect and madvise cut a heap or a single block into several mappings, as for generated code
  // and for numpy's huge pages. Each comes with its RestOf.
  std::vector<std::pair<Mapping, Part>> JoinedMappings() const {
    std::vector<std::pair<Mapping, Part>> joined;
    const Mapping* before = nullptr;
    for (const Mapping& mapping : space_.mappings()) {
      const Part rest = RestOf(mapping, before);
      const bool continues = before != nullptr && before->end == mapping.start &&
                             before->path == mapping.path && joined.back().second == rest &&
                             before->is_anonymous() && mapping.is_anonymous() && before->readable &&
                             mapping.readable;
      before = &mapping;
      if (!continues) {
        joined.emplace_back(mapping, rest);
        continue;
      }
      Mapping& whole = joined.back().first;
      whole.end = mapping.end;
      whole.usage += mapping.usage;
    }
    return joined;
  }

  // The part of whatever in the mapping is not recognized.
  Part RestOf(const Mapping& mapping, const Mapping* before) const {
    constexpr uint64_t kLargestGuard = 64 << 10;
    if (mapping.is_shared_memory()) return Part::kSharedMemory;
    if (!mapping.is_anonymous() || mapping.path == "[vdso]") return Part::kFiles;
    if (mapping.path == "[heap]") return Part::kUnexplained;
    const bool follows_guard = before != nullptr && before->end == mapping.start &&
                               before->is_anonymous() && !before->readable &&
                               before->range().size() <= kLargestGuard;
    if (mapping.path == "[stack]" || (follows_guard && !mapping.executable)) return Part::kStacks;
    // Another allocator's live and freed blocks cannot be told apart, or from other mappings.
    return target_.layout.allocator.empty() ? Part::kAnonymous : Part::kUnexplained;
  }

  void AddMapping(const Mapping& mapping, Part rest) {
    if (!tally_.NeedsPagesOf(mapping)) return tally_.AddWhole(mapping, rest);
    tally_.Begin(mapping, space_.pages());
    Range range = mapping.range();
    if (!mapping.is_anonymous() || !mapping.readable) {
      tally_.AddAroundTensors(range, rest);
      return;
    }
    if (const auto own = variables_.AtOrAfter(range.start); own && own->start <= range.start) {
      range.start = std::min(own->end, range.end);
      tally_.AddAroundTensors({mapping.start, range.start}, Part::kFiles);
    }
    ResidentReader reader(space_.memory(), tally_.resident());
    if (mapping.path == "[heap]" && target_.layout.allocator.empty()) {
      AddHeap(reader, range);
    } else {
      AddAnonymous(reader, range, rest);
    }
  }

  // Adjacent mappings merge, so any page may start something.
  void AddAnonymous(ResidentReader& reader, Range range, Part rest) {
    uint64_t done = range.start;
    for (uint64_t at = range.start;
         (at = reader.NextResident(at)) < range.end && !should_stop_();) {
      if (const auto tensor = request_.tensors.AtOrAfter(at); tensor && tensor->start <= at) {
        at = AlignUp(tensor->end, kPageBytes);
        continue;
      }
      const std::string header = reader.Peek(at, kPoolHeaderBytes);
      const ChunkHeader chunk = ChunkHeaderAt(header, 0);
      const std::optional<Range> heap = ThreadHeapAt(at, header);
      const bool is_block = chunk.starts_own_mapping() && chunk.size() <= range.end - at;
      if (!heap && !is_block && !StartsPythonPool(at, header)) {
        at += kPageBytes;
        continue;
      }
      tally_.AddAroundTensors({done, at}, rest);
      done = std::min(heap ? heap->end : at + (is_block ? chunk.size() : kPoolBytes), range.end);
      if (heap) {
        AddHeap(reader, {at, done});
      } else if (is_block) {
        AddBlock({at, done});
      } else {
        tally_.AddAroundTensors({at, done}, Part::kPython);
      }
      at = done;
    }
    tally_.AddAroundTensors({done, range.end}, rest);
  }

  void AddHeap(ResidentReader& reader, Range heap) {
    constexpr uint64_t kChunksPerCheck = 4096;
    uint64_t done = heap.start;
    uint64_t count = 0;
    WalkHeap(reader, heap, [&](const Chunk& chunk) {
      if (done < chunk.range.start)
        tally_.AddAroundTensors({done, chunk.range.start}, Part::kUnexplained);
      done = chunk.range.end;
      if (chunk.is_live) {
        AddBlock(chunk.range);
        CountNode(chunk);
      } else {
        tally_.Add(chunk.range, Part::kFreedHeap);
      }
      return ++count % kChunksPerCheck != 0 || !should_stop_();
    });
    tally_.AddAroundTensors({done, heap.end}, Part::kUnexplained);
  }

  void AddBlock(Range chunk) {
    constexpr uint64_t kLargeBlock = 8 << 10;
    constexpr uint64_t kTensorAlignment = 64;
    constexpr size_t kMaxLargeBlocks = 1'000'000;
    const PageTally::Amount amount = tally_.AddAroundTensors(chunk, Part::kHeap);
    if (amount.rss < kLargeBlock || large_blocks_.size() >= kMaxLargeBlocks) return;
    large_blocks_.push_back({AlignUp(chunk.start + kChunkHeaderBytes, kTensorAlignment),
                             static_cast<uint64_t>(amount.pss), static_cast<uint64_t>(amount.rss)});
  }

  void CountNode(const Chunk& chunk) {
    constexpr uint64_t kSmallestNode = 128;
    if (chunk.range.size() < kSmallestNode) return;
    if (classes_.Of(chunk.first_word) != CppClass::kBackwardNode &&
        classes_.Of(chunk.third_word) != CppClass::kBackwardNode)
      return;
    ++nodes_;
    node_bytes_ += chunk.range.size();
  }

  AddressSpace& space_;
  const TargetInfo& target_;
  const BreakdownRequest& request_;
  HeapScan::StopCondition should_stop_;
  CppClasses classes_;
  RangeSet variables_;
  PageTally tally_;
  std::vector<LargeBlock> large_blocks_;
  uint64_t nodes_ = 0;
  uint64_t node_bytes_ = 0;
};

}  // namespace

absl::StatusOr<MeasuredBreakdown> MeasureBreakdown(AddressSpace& space, const TargetInfo& target,
                                                   const BreakdownRequest& request,
                                                   HeapScan::StopCondition should_stop) {
  space.Refresh(MappingDetail::kUsage);
  TT_ASSIGN_OR_RETURN(MeasuredBreakdown measured,
                      Surveyor(space, target, request, should_stop).Measure());
  if (!space.IsAlive()) return space.Gone();
  return measured;
}

}  // namespace torchtrace
