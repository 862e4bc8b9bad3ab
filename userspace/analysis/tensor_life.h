// A storage from its birth to its death, and the category that those give it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "analysis/open_ops.h"
#include "capture/tensor.h"

namespace torchtrace {

// Counts the changes in a capture's tensor memory, which orders them better than time does.
using Tick = uint64_t;

struct TensorLife {
  uint64_t address = 0;
  uint64_t bytes = 0;
  Origin origin = Origin::kAllocator;
  Device device;
  // It is alive at the ticks from `born` up to, and not at, `died`.
  Tick born = 0;
  Tick died = 0;
  Nanos born_at = 0;
  Nanos died_at = 0;
  std::optional<Place> birthplace;           // Nothing if only a census saw it.
  bool is_computed = false;                  // It comes from the model, and not from data alone.
  std::shared_ptr<const TensorFacts> facts;  // May be null.
  Category category = Category::kUnknown;    // Set when it ends.
  bool was_freed = false;                    // Otherwise it was alive when it was last seen.
};

// How a life ended.
struct Death {
  std::optional<Place> place;  // Nothing if it was not seen to die.
  bool phase_is_over = true;   // The backward pass or optimizer step that made it had finished.
  bool size_was_used = false;  // An op took a tensor of its size.
};

// docs/memory.md gives these rules in words.
Category Categorize(const TensorLife& life, const Death& death);

}  // namespace torchtrace
