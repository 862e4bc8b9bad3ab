#include "capture/interner.h"

#include <fmt/format.h>

#include <algorithm>

#include "capture/limits.h"

namespace torchtrace {

template <typename Map, typename Definition>
auto Interner::Define(Map& ids, typename Map::key_type key, Definition definition, size_t limit,
                      std::string_view plural) {
  using Id = typename Map::mapped_type;
  if (const auto found = ids.find(key); found != ids.end()) return found->second;
  if (ids.size() >= limit) return Id::kNone;
  definition.id = static_cast<Id>(ids.size() + 1);
  [[maybe_unused]] const auto entry = ids.emplace(std::move(key), definition.id).first;
  if constexpr (std::is_same_v<Id, NameId>) texts_.push_back(entry->first);
  if constexpr (std::is_same_v<Id, StackId>) frames_.push_back(definition);
  if constexpr (std::is_same_v<Id, ContextId>) contexts_.push_back(definition);
  sink_.Consume(definition);
  if (ids.size() == limit) {
    sink_.Consume(
        Notice{fmt::format("The job had {} different {}. Any further ones are not told apart.",
                           FormatCount(limit), plural)});
  }
  return definition.id;
}

NameId Interner::Intern(std::string_view text) {
  text = text.substr(0, kMaxTextBytes);
  if (const auto found = name_ids_.find(absl::string_view(text.data(), text.size()));
      found != name_ids_.end()) {
    return found->second;
  }
  const bool has_bytes = name_bytes_ + text.size() <= limits_.name_bytes;
  if (!has_bytes && !std::exchange(said_no_bytes_, true)) {
    sink_.Consume(
        Notice{fmt::format("The job had {} of names. Any further ones are not told apart.",
                           FormatBytes(limits_.name_bytes))});
  }
  const bool has_room = has_bytes && name_ids_.size() + 1 < limits_.names;
  if (has_room) name_bytes_ += text.size();
  const std::string kept(has_room ? text : "(other)");
  return Define(name_ids_, kept, Name{.text = kept}, limits_.names, "names");
}

StackId Interner::Intern(StackFrame frame) {
  return Define(frame_ids_, {frame.caller, frame.file, frame.function, frame.line}, frame,
                limits_.frames, "Python frames");
}

StackId Interner::InternIfRoom(StackFrame frame) {
  if (has_room_to_spare()) return Intern(frame);
  const auto found = frame_ids_.find({frame.caller, frame.file, frame.function, frame.line});
  return found != frame_ids_.end() ? found->second : StackId::kNone;
}

double Interner::used_share() const {
  const auto share = [](size_t used, size_t limit) {
    return static_cast<double>(used) / static_cast<double>(limit);
  };
  return std::max({share(name_ids_.size(), limits_.names), share(name_bytes_, limits_.name_bytes),
                   share(frame_ids_.size(), limits_.frames),
                   share(context_ids_.size(), limits_.contexts),
                   share(inputs_ids_.size(), 2 * limits_.inputs)});
}

ContextId Interner::Intern(Context context) {
  if (context.stack == StackId::kNone && context.module == NameId::kNone) return ContextId::kNone;
  return Define(context_ids_, {context.stack, context.module}, context, limits_.contexts,
                "call sites");
}

InputsId Interner::Intern(Inputs inputs) {
  std::vector<int64_t> key;
  for (const Argument& argument : inputs.arguments) {
    key.push_back(static_cast<int64_t>(argument.values.size() << 16) | argument.dtype << 8 |
                  static_cast<int>(argument.kind));
    key.insert(key.end(), argument.values.begin(), argument.values.end());
  }
  return Define(inputs_ids_, std::move(key), std::move(inputs), limits_.inputs,
                "sets of input shapes");
}

}  // namespace torchtrace
