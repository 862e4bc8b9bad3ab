// Ids for names, stacks, contexts and inputs, for those who write records. Equal things get equal
// ids, and a new one is defined in the sink.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "capture/records.h"

namespace torchtrace {

// A job can make new labels, shapes and code for ever. Beyond these the sink gets a notice, and
// the id is kNone, or for a name that of "(other)".
struct InternerLimits {
  size_t names = 50'000;
  size_t frames = 200'000;
  size_t contexts = 50'000;
  size_t inputs = 20'000;
  size_t name_bytes = size_t{64} << 20;
};

class Interner {
 public:
  explicit Interner(RecordSink& sink, InternerLimits limits = {}) : sink_(sink), limits_(limits) {}

  NameId Intern(std::string_view text);
  // These ignore the `id` that they are given.
  StackId Intern(StackFrame frame);
  // For frames that are only a detail. They may take up half the room, and are kNone after that.
  StackId InternIfRoom(StackFrame frame);
  bool has_room_to_spare() const {
    return frame_ids_.size() < limits_.frames / 2 && has_room_for_names();
  }
  bool has_room_for_names() const { return name_ids_.size() < limits_.names / 2; }
  // Of the names, frames or contexts, whichever are nearest to their limit. Shapes are only a
  // detail, and count half.
  double used_share() const;
  ContextId Intern(Context context);
  InputsId Intern(Inputs inputs);

  // For ids that this interner gave, kNone included.
  std::string_view TextOf(NameId id) const { return texts_[static_cast<size_t>(id)]; }
  const StackFrame& Get(StackId id) const { return frames_[static_cast<size_t>(id)]; }
  const Context& Get(ContextId id) const { return contexts_[static_cast<size_t>(id)]; }

 private:
  template <typename Map, typename Definition>
  auto Define(Map& ids, typename Map::key_type key, Definition definition, size_t limit,
              std::string_view plural);

  RecordSink& sink_;
  InternerLimits limits_;
  absl::node_hash_map<std::string, NameId> name_ids_;
  std::vector<std::string_view> texts_{1};  // The keys above.
  size_t name_bytes_ = 0;
  bool said_no_bytes_ = false;
  absl::flat_hash_map<std::tuple<StackId, NameId, NameId, uint32_t>, StackId> frame_ids_;
  absl::flat_hash_map<std::pair<StackId, NameId>, ContextId> context_ids_;
  absl::flat_hash_map<std::vector<int64_t>, InputsId> inputs_ids_;
  std::vector<StackFrame> frames_{1};
  std::vector<Context> contexts_{1};
};

}  // namespace torchtrace
