#include "analysis/sample_facts.h"

#include "base/saturating.h"

namespace torchtrace {
namespace {

// In the order of the enum.
constexpr std::array<std::pair<std::string_view, std::string_view>, kActivityCount> kWords = {{
    {"ops", "Ops"},
    {"python", "Python"},
    {"data", "Data"},
    {"gil", "GIL"},
    {"gc", "GC"},
    {"compiling", "Compiling"},
    {"queued", "Queued"},
    {"throttled", "Throttled"},
    {"blocked", "Blocked"},
    {"native", "Native"},
}};

// Call it for each Python frame from the outermost on.
void NotePythonFrame(const StackFrame& frame, std::string_view path, std::string_view function,
                     StackFacts& facts) {
  facts.has_python = true;
  facts.is_truncated |= path == "(outer frames)";
  facts.awaits_batch |= path.ends_with("/utils/data/dataloader.py");
  // A forked worker still has the frames of the loop that started it.
  facts.awaits_batch &= !path.ends_with("/utils/data/_utils/worker.py");
  facts.fetches |= path.ends_with("/utils/data/_utils/fetch.py");
  facts.imports =
      IsImportFrame(path) || (facts.imports && (frame.in_library || function == "<module>"));
  if (!IsCompilerFrame(path, function)) return;
  facts.compiles = true;
  if (function.ends_with("compile_inner")) facts.compiler_line = frame.line;
}

}  // namespace

bool IsCompilerFrame(std::string_view path, std::string_view function) {
  // The backward graph is compiled at its first use. Its file also has code that each step runs.
  return path.ends_with("/_dynamo/convert_frame.py") ||
         (path.ends_with("/_inductor/compile_fx.py") &&
          (function.find("compile_fx") != std::string_view::npos || function == "bw_compiler"));
}

const StackFacts& StackFactsCache::Of(StackId stack) {
  const auto [entry, is_new] = facts_.try_emplace(stack);
  StackFacts& facts = entry->second;
  if (!is_new) return facts;
  const std::vector<const StackFrame*> frames = definitions_.FramesOf(stack);
  for (auto outermost = frames.rbegin(); outermost != frames.rend(); ++outermost) {
    const StackFrame& frame = **outermost;
    if (frame.kind == FrameKind::kOp) facts.ops.push_back(frame.function);
    if (frame.kind == FrameKind::kLabel) facts.labels.push_back(frame.function);
    if (frame.kind == FrameKind::kPython)
      NotePythonFrame(frame, definitions_.TextOf(frame.file), definitions_.TextOf(frame.function),
                      facts);
  }
  return facts;
}

std::string_view KeyOf(Activity activity) { return kWords.at(static_cast<size_t>(activity)).first; }

std::string_view TitleOf(Activity activity) {
  return kWords.at(static_cast<size_t>(activity)).second;
}

void ActivityTimes::Add(Activity activity, Nanos time) {
  Nanos& sum = times.at(static_cast<size_t>(activity));
  sum = SaturatingAdd(sum, time);
}

void ActivityTimes::Add(const ActivityTimes& other, double share) {
  for (size_t i = 0; i < kActivityCount; ++i)
    times.at(i) = SaturatingAdd(times.at(i), Scaled(other.times.at(i), share));
}

Nanos ActivityTimes::total() const {
  Nanos sum = 0;
  for (const Nanos time : times) sum = SaturatingAdd(sum, time);
  return sum;
}

Activity ActivityWhileRunning(const Sample& sample, const StackFacts& facts) {
  if (facts.compiles) return Activity::kCompiling;
  if (sample.collects_garbage && !facts.imports) return Activity::kGc;
  if (facts.awaits_batch) return Activity::kData;
  if (!facts.ops.empty()) return Activity::kOps;
  return facts.has_python ? Activity::kPython : Activity::kNative;
}

Activity ActivityWhileBlocked(const Sample& sample, const StackFacts& facts) {
  if (sample.waits_for_gil) return Activity::kGil;
  if (facts.compiles) return Activity::kCompiling;
  return facts.awaits_batch ? Activity::kData : Activity::kBlocked;
}

ActivityTimes SplitTime(const Sample& sample, const StackFacts& facts) {
  ActivityTimes times;
  times.Add(ActivityWhileRunning(sample, facts), sample.running);
  times.Add(ActivityWhileBlocked(sample, facts), sample.blocked);
  times.Add(Activity::kQueued, sample.queued);
  times.Add(Activity::kThrottled, sample.throttled);
  return times;
}

}  // namespace torchtrace
