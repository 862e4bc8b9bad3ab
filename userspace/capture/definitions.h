// Names, stacks, contexts and inputs by id, for those who read records.
#pragma once

#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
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
  const Name& Get(NameId id) const;
  const StackFrame& Get(StackId id) const;
  const Context& Get(ContextId id) const;
  const Inputs& Get(InputsId id) const;

  const std::string& TextOf(NameId id) const { return Get(id).text; }

  // Innermost first.
  std::vector<const StackFrame*> FramesOf(StackId stack) const;

 private:
  absl::node_hash_map<NameId, Name> names_;
  absl::node_hash_map<StackId, StackFrame> frames_;
  absl::node_hash_map<ContextId, Context> contexts_;
  absl::node_hash_map<InputsId, Inputs> inputs_;
};

}  // namespace torchtrace
