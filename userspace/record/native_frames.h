// Puts the frames of a native stack in words, and finds the ops among them.
#pragma once

#include <span>
#include <vector>
#include "capture/interner.h"
#include "record/call_table.h"
#include "target/unwinder.h"

namespace torchtrace {

// With no caller. One with no symbol goes by its library.
StackFrame FrameOf(const NativeFrame& native, Interner& names);

// What a native stack shows, outermost first.
struct NativeReading {
  std::vector<NameId> ops;
  // Those under the innermost op, without the dispatcher's own.
  std::vector<const NativeFrame*> inner_frames;
  // Those under OpenMP's runtime, which are the same in each thread of a parallel region.
  std::vector<const NativeFrame*> region_frames;
  bool starts_in_openmp = false;
};

// `frames` are innermost first, and must outlive the result.
NativeReading ReadNativeStack(std::span<const NativeFrame> frames, const CallTable& calls,
                              Interner& names);

}  // namespace torchtrace
