// Walks a heap of glibc's malloc from outside, chunk by chunk, while the process goes on using it.
// Each chunk is checked against the next. Where they disagree the walk looks for the next run of
// sound chunks, and what it stepped over is not reported.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/ranges.h"
#include "target/resident_reader.h"

namespace torchtrace {

struct Chunk {
  Range range;
  bool is_live = false;  // So are the few small ones that a thread's cache holds.
  // Where a C++ object has its vtable: at its start, or after make_shared's counts.
  uint64_t first_word = 0;
  uint64_t third_word = 0;
};

// `visit` gets them in order of address, and returns whether to go on.
void WalkHeap(ResidentReader& reader, Range heap, absl::FunctionRef<bool(const Chunk&)> visit);

inline constexpr size_t kHeapHeaderBytes = 32;

// The extent of the heap of a thread's arena, if `header` at `address` starts one.
std::optional<Range> ThreadHeapAt(uint64_t address, std::string_view header);

}  // namespace torchtrace
