#include "capture/definitions.h"

namespace torchtrace {

bool Definitions::Add(const Record& record) {
  const auto add = [&]<typename Definition>(Table<Definition>& table) {
    const auto* definition = std::get_if<Definition>(&record);
    if (definition != nullptr) table.Add(*definition);
    return definition != nullptr;
  };
  return add(names_) || add(frames_) || add(contexts_) || add(inputs_);
}

std::vector<const StackFrame*> Definitions::FramesOf(StackId stack) const {
  std::vector<const StackFrame*> frames;
  for (const StackFrame* frame = &Get(stack);
       frame->id != StackId::kNone && frames.size() < kMaxStackDepth; frame = &Get(frame->caller)) {
    frames.push_back(frame);
  }
  return frames;
}

}  // namespace torchtrace
