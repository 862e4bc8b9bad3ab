#include "capture/definitions.h"

namespace torchtrace {
namespace {

template <typename Map>
bool Insert(Map& map, const typename Map::mapped_type& definition) {
  if (definition.id != Map::key_type::kNone) map.try_emplace(definition.id, definition);
  return true;
}

template <typename Map>
const typename Map::mapped_type& Find(const Map& map, typename Map::key_type id) {
  static const typename Map::mapped_type empty{};
  const auto found = map.find(id);
  return found != map.end() ? found->second : empty;
}

}  // namespace

bool Definitions::Add(const Record& record) {
  return std::visit(Overloaded{
                        [&](const Name& name) { return Insert(names_, name); },
                        [&](const StackFrame& frame) { return Insert(frames_, frame); },
                        [&](const Context& context) { return Insert(contexts_, context); },
                        [&](const Inputs& inputs) { return Insert(inputs_, inputs); },
                        [](const auto&) { return false; },
                    },
                    record);
}

const Name& Definitions::Get(NameId id) const { return Find(names_, id); }
const StackFrame& Definitions::Get(StackId id) const { return Find(frames_, id); }
const Context& Definitions::Get(ContextId id) const { return Find(contexts_, id); }
const Inputs& Definitions::Get(InputsId id) const { return Find(inputs_, id); }

std::vector<const StackFrame*> Definitions::FramesOf(StackId stack) const {
  std::vector<const StackFrame*> frames;
  for (const StackFrame* frame = &Get(stack);
       frame->id != StackId::kNone && frames.size() < kMaxStackDepth; frame = &Get(frame->caller)) {
    frames.push_back(frame);
  }
  return frames;
}

}  // namespace torchtrace
