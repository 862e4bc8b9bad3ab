// Names by id for those who read records, and ids by name for those who write them.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "capture/records.h"

namespace torchtrace {

class NameTable {
 public:
  void Define(const Name& name) { texts_.insert_or_assign(name.id, name.text); }

  // Valid until the next Define.
  std::string_view TextOf(NameId id) const {
    const auto found = texts_.find(id);
    return found != texts_.end() ? std::string_view(found->second) : "(unnamed)";
  }

 private:
  absl::flat_hash_map<NameId, std::string> texts_;
};

class NameInterner {
 public:
  explicit NameInterner(RecordSink& sink) : sink_(sink) {}

  // Equal texts get equal ids. A new one is defined in the sink.
  NameId Intern(std::string_view text) {
    const auto [entry, is_new] =
        ids_.try_emplace(std::string(text), static_cast<NameId>(ids_.size() + 1));
    if (is_new) sink_.Consume(Name{entry->second, entry->first});
    return entry->second;
  }

 private:
  RecordSink& sink_;
  absl::flat_hash_map<std::string, NameId> ids_;
};

}  // namespace torchtrace
