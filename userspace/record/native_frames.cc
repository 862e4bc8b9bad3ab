#include "record/native_frames.h"

#include <algorithm>
#include "analysis/sample_facts.h"
#include "base/text.h"

namespace torchtrace {
namespace {

constexpr std::string_view kAutograd = "torch::autograd::";

bool IsInOpenMp(const NativeFrame& frame) {
  const std::string_view file = WithoutFolders(frame.library);
  return file.starts_with("libgomp") || file.starts_with("libiomp") || file.starts_with("libomp");
}

bool IsPlumbing(std::string_view function) {
  return function.starts_with("c10::impl::") || function.starts_with("c10::Dispatcher::") ||
         function.starts_with("at::_ops::") || function.starts_with("c10::function_ref");
}

// Nothing unless the text has both.
std::optional<std::string> Between(std::string_view text, std::string_view start,
                                   std::string_view end) {
  if (!text.starts_with(start) || !text.substr(start.size()).ends_with(end)) return std::nullopt;
  return std::string(text.substr(start.size(), text.size() - start.size() - end.size()));
}

// As its row is named.
std::optional<std::string> NodeOf(std::string_view function) {
  if (auto generated = Between(function, "torch::autograd::generated::", "::apply"))
    return generated;
  const std::optional<std::string> name = Between(function, kAutograd, "::apply");
  if (!name) return std::nullopt;
  return *name == "PyNode" ? std::string(kUnnamedNode) : std::string(kAutograd) + *name;
}

// Returns whether the function is an op's.
bool AddOp(std::string_view function, const CallTable& calls, Interner& names,
           std::vector<NameId>& ops) {
  const size_t before = ops.size();
  if (const std::optional<std::string> op = Between(function, "at::_ops::", "::call")) {
    if (const NameId name = calls.NameOfOp(*op); name != NameId::kNone) ops.push_back(name);
  } else if (function == "torch::autograd::Engine::evaluate_function") {
    ops.push_back(names.Intern(kUnnamedEvaluation));
  } else if (function == "torch::jit::invokeOperatorFromPython") {
    ops.push_back(names.Intern(kUnnamedOp));
  } else if (const std::optional<std::string> node = NodeOf(function)) {
    if (ops.empty() || names.TextOf(ops.back()) != kUnnamedEvaluation) return false;
    if (*node != kUnnamedNode)
      ops.back() = names.Intern(std::string(kUnnamedEvaluation) + ": " + *node);
    ops.push_back(names.Intern(*node));
  }
  return ops.size() > before;
}

}  // namespace

StackFrame FrameOf(const NativeFrame& native, Interner& names) {
  return {.file = names.Intern(native.library),
          .function = names.Intern(!native.function.empty()
                                       ? native.function
                                       : '(' + std::string(WithoutFolders(native.library)) + ')'),
          .in_library = true,
          .kind = FrameKind::kNative};
}

NativeReading ReadNativeStack(std::span<const NativeFrame> frames, const CallTable& calls,
                              Interner& names) {
  NativeReading reading;
  bool is_past_libc = false;
  bool is_in_region = false;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const bool is_runtime = IsInOpenMp(*frame);
    reading.starts_in_openmp |= is_runtime && !is_past_libc;
    is_past_libc |= !IsInLibc(*frame);
    is_in_region |= is_runtime;
    if (is_in_region && !is_runtime && !IsInLibc(*frame)) reading.region_frames.push_back(&*frame);
    if (AddOp(frame->function, calls, names, reading.ops)) {
      reading.inner_frames.clear();
    } else if (!IsPlumbing(frame->function)) {
      reading.inner_frames.push_back(&*frame);
    }
  }
  return reading;
}

}  // namespace torchtrace
