// Names, stacks, contexts and inputs by id, for those who read records.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/records.h"

namespace torchtrace {

// The most frames that a stack has: a forward op's, and on top of them those of its backward.
inline constexpr size_t kMaxStackDepth = 1024;

template <typename R>
inline constexpr bool kIsDefinition = std::is_same_v<R, Name> || std::is_same_v<R, StackFrame> ||
                                      std::is_same_v<R, Context> || std::is_same_v<R, Inputs>;

class Definitions {
 public:
  // False if the record is not a definition. An id keeps its first meaning.
  bool Add(const Record& record);

  // An id that is kNone or undefined gives an empty definition. References stay valid.
  const Name& Get(NameId id) const { return names_.Get(id); }
  const StackFrame& Get(StackId id) const { return frames_.Get(id); }
  const Context& Get(ContextId id) const { return contexts_.Get(id); }
  const Inputs& Get(InputsId id) const { return inputs_.Get(id); }

  const std::string& TextOf(NameId id) const { return Get(id).text; }

  // Innermost first.
  std::vector<const StackFrame*> FramesOf(StackId stack) const;

 private:
  // A recorder counts its ids up from 1, so those are found with no hashing. A file may have any.
  template <typename Definition>
  class Table {
   public:
    using Id = decltype(Definition::id);

    void Add(const Definition& definition) {
      const auto id = static_cast<uint32_t>(definition.id);
      if (id == 0 || PlaceOf(id) != 0) return;
      if (id < kDenseIds && id >= dense_.size()) dense_.resize(id + 1);
      (id < kDenseIds ? dense_[id] : sparse_[id]) = static_cast<uint32_t>(definitions_.size());
      definitions_.push_back(definition);
    }
    const Definition& Get(Id id) const { return definitions_[PlaceOf(static_cast<uint32_t>(id))]; }

   private:
    static constexpr uint32_t kDenseIds = 1 << 18;

    uint32_t PlaceOf(uint32_t id) const {
      if (id < dense_.size()) return dense_[id];
      const auto found = sparse_.find(id);
      return found != sparse_.end() ? found->second : 0;
    }

    std::deque<Definition> definitions_ = {Definition{}};
    std::vector<uint32_t> dense_ = {0};
    absl::flat_hash_map<uint32_t, uint32_t> sparse_;
  };

  Table<Name> names_;
  Table<StackFrame> frames_;
  Table<Context> contexts_;
  Table<Inputs> inputs_;
};

}  // namespace torchtrace
