#include "target/thread_stacks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "target/process.h"
#include "target/python_code.h"
#include "target/python_objects.h"

namespace torchtrace {
namespace {

struct RawFrame {
  uint64_t address = 0;
  uint64_t code = 0;
  uint64_t position = 0;
  uint64_t first_local = 0;
};

using RawStack = std::vector<RawFrame>;  // Outermost first.

class StackReader {
 public:
  StackReader(const ProcessMemory& memory, const PythonLayout& python, std::string torch_folder)
      : memory_(memory),
        python_(python),
        objects_(memory, python),
        torch_folder_(std::move(torch_folder)) {}

  void Read(uint64_t thread_state, ThreadSnapshot& thread) {
    for (const RawFrame& frame : SteadyStack(thread_state, thread.stack_is_partial)) {
      const std::optional<SourceLine> line = Describe(frame);
      if (!line) {
        thread.stack_is_partial = true;
        break;
      }
      if (IsInterpreterShim(line->path)) continue;
      if (thread.stack.empty() && StartsThread(line->path, line->function)) {
        thread.name =
            objects_.Str(objects_.Attribute(frame.first_local, "_name")).value_or(thread.name);
      }
      thread.stack.push_back(*line);
    }
    std::reverse(thread.stack.begin(), thread.stack.end());
  }

 private:
  RawStack Walk(uint64_t thread_state) const {
    constexpr size_t kMaxFrames = 4096;
    constexpr uint8_t kFirstInternalOwner = 3;
    constexpr uint64_t kTags = 3;  // In a reference, from 3.14.
    uint64_t address = memory_.Word(thread_state + python_.thread_frame);
    if (python_.has_cframe()) address = memory_.Word(address + python_.cframe_frame);
    RawStack stack;
    for (size_t count = 0; address != 0 && count < kMaxFrames; ++count) {
      const std::string frame = memory_.Read(address, python_.frame_locals + kWordBytes);
      if (python_.minor == 10 ||
          ValueAt<uint8_t>(frame, python_.frame_owner) < kFirstInternalOwner) {
        const uint64_t position = ValueAt(frame, python_.frame_position);
        stack.push_back({address, ValueAt(frame, python_.frame_code) & ~kTags,
                         python_.minor == 10 ? static_cast<uint32_t>(position) : position,
                         ValueAt(frame, python_.frame_locals) & ~kTags});
      }
      address = ValueAt(frame, python_.frame_previous);
    }
    std::reverse(stack.begin(), stack.end());
    return stack;
  }

  // A running thread's frames change under the reader. Two readings that agree are a stack that it
  // had. Failing that, the outer frames that they share are.
  RawStack SteadyStack(uint64_t thread_state, bool& is_partial) const {
    constexpr int kAttempts = 200;
    RawStack best;
    RawStack before = Walk(thread_state);
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const RawStack after = Walk(thread_state);
      size_t shared = 0;
      while (shared < std::min(before.size(), after.size()) &&
             before[shared].address == after[shared].address &&
             before[shared].code == after[shared].code &&
             (shared == 0 || before[shared - 1].position == after[shared - 1].position)) {
        ++shared;
      }
      if (shared == before.size() && shared == after.size()) return before;
      before.resize(shared);
      if (shared > best.size()) best = before;
      before = after;
    }
    is_partial = true;
    return best;
  }

  std::optional<SourceLine> Describe(const RawFrame& frame) const {
    constexpr uint64_t kMaxLineTableBytes = 1 << 20;
    const std::string code = memory_.Read(frame.code, python_.code_lines + kWordBytes);
    const std::optional<std::string> path = objects_.Str(ValueAt(code, python_.code_file));
    const std::optional<std::string> function = objects_.Str(ValueAt(code, python_.code_name));
    if (!path || !function) return std::nullopt;
    const uint64_t lines = ValueAt(code, python_.code_lines);  // A bytes object.
    const std::string table =
        memory_.Read(lines + 32, std::min(memory_.Word(lines + 16), kMaxLineTableBytes));
    const auto first_line = ValueAt<uint32_t>(code, python_.code_first_line);
    const std::optional<uint32_t> line = LineOfInstruction(
        python_.minor, table, first_line, InstructionIndex(python_, frame.code, frame.position));
    return SourceLine{*path, line.value_or(first_line), *function,
                      IsLibraryFile(*path, torch_folder_)};
  }

  const ProcessMemory& memory_;
  const PythonLayout& python_;
  PythonObjects objects_;
  std::string torch_folder_;
};

// By the tid that each has in its own PID namespace.
std::multimap<uint32_t, uint64_t> ThreadStates(const ProcessMemory& memory,
                                               const PythonLayout& python) {
  constexpr size_t kMaxStates = 65536;
  // Python records a thread's tid only from 3.11, and not all versions update it after a fork.
  constexpr uint64_t kTidInGlibcThread = 0x2d0;
  std::multimap<uint32_t, uint64_t> states;
  size_t count = 0;
  for (uint64_t interpreter = memory.Word(python.interpreters);
       interpreter != 0 && ++count < kMaxStates;
       interpreter = memory.Word(interpreter + python.interpreter_next)) {
    for (uint64_t state = memory.Word(interpreter + python.interpreter_threads);
         state != 0 && ++count < kMaxStates; state = memory.Word(state + python.thread_next)) {
      const uint64_t pthread = memory.Word(state + python.thread_id);
      states.emplace(static_cast<uint32_t>(memory.Word(pthread + kTidInGlibcThread)), state);
    }
  }
  return states;
}

// "S (sleeping)" to "sleeping".
std::string StateIn(std::string_view status) {
  const std::string_view state = StatusField(status, "State");
  return state.size() > 4 ? std::string(state.substr(3, state.size() - 4)) : "unknown";
}

}  // namespace

std::vector<ThreadSnapshot> ReadThreads(const ProcessMemory& memory, const TargetInfo& target) {
  std::vector<pid_t> tids = ListIds(fmt::format("/proc/{}/task", target.pid));
  std::sort(tids.begin(), tids.end());
  return ReadThreads(memory, target, tids);
}

std::vector<ThreadSnapshot> ReadThreads(const ProcessMemory& memory, const TargetInfo& target,
                                        std::span<const pid_t> tids) {
  std::multimap<uint32_t, uint64_t> states;
  std::optional<StackReader> reader;
  if (target.python) {
    states = ThreadStates(memory, *target.python);
    reader.emplace(memory, *target.python, target.torch_folder);
  }
  std::vector<ThreadSnapshot> threads;
  for (const pid_t tid : tids) {
    const std::string folder = fmt::format("/proc/{}/task/{}/", target.pid, tid);
    const absl::StatusOr<std::string> status = ReadFile(folder + "status");
    if (!status.ok()) continue;
    ThreadSnapshot& thread = threads.emplace_back(ThreadSnapshot{
        .tid = static_cast<uint32_t>(tid),
        .name = reader && tid == target.pid ? "MainThread" : ThreadCommand(target.pid, tid),
        .state = StateIn(*status),
        .waiting_in = ReadFile(folder + "wchan").value_or("")});
    if (thread.waiting_in == "0") thread.waiting_in.clear();
    const std::string_view ids = StatusField(*status, "NSpid");
    uint32_t own_tid = 0;
    if (!absl::SimpleAtoi(std::string(ids.substr(ids.rfind('\t') + 1)), &own_tid)) own_tid = tid;
    for (auto [state, end] = states.equal_range(own_tid);
         reader && state != end && thread.stack.empty(); ++state) {
      reader->Read(state->second, thread);
    }
  }
  return threads;
}

}  // namespace torchtrace
