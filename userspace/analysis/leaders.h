// Running totals by name, of which only those that have gained most of late are shown.
#pragma once

#include <utility>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "capture/records.h"

namespace torchtrace {

class Leaders {
 public:
  static constexpr size_t kShownAtOnce = 10;
  // Each name that is ever shown is a series that a database must keep.
  static constexpr size_t kEverShown = 40;

  void Add(NameId name, Nanos now, Nanos amount);
  // With their totals since the start.
  std::vector<std::pair<NameId, Nanos>> Show();

 private:
  struct Entry {
    Nanos total = 0;
    Nanos recent = 0;
    bool was_shown = false;
  };

  absl::flat_hash_map<NameId, Entry> entries_;
  Nanos halved_at_ = 0;
  size_t shown_count_ = 0;
};

}  // namespace torchtrace
