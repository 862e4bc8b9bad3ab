// Turns one process's samples into records, with stacks that run from Python through the ops to
// native code.
#pragma once

#include <optional>
#include <set>
#include <string>
#include "absl/container/node_hash_map.h"
#include "analysis/snapshot.h"
#include "record/native_frames.h"
#include "record/open_calls.h"
#include "record/python_stacks.h"

namespace torchtrace {

class SampleTranslator {
 public:
  // A thread that is in an op.
  struct Caller {
    uint32_t tid = 0;
    StackId stack = StackId::kNone;  // Down to the op.
    ContextId context = ContextId::kNone;
  };
  // The one thread that is in an op, if an open window shows that there is just one.
  using OnlyCaller = absl::FunctionRef<std::optional<Caller>()>;

  SampleTranslator(const TargetInfo& target, PythonStacks& stacks, const CallTable& calls,
                   Interner& names)
      : target_(target), stacks_(stacks), calls_(calls), names_(names) {}

  void OnPythonStack(uint32_t tid, std::string_view event);
  void OnNativeStack(uint32_t tid, std::vector<NativeFrame> frames) {
    threads_[tid].native = std::move(frames);
  }
  Sample Translate(ThreadId id, const SampleEvent& event, const OpenCalls& calls,
                   OnlyCaller only_caller);
  void OnThreadEnd(uint32_t tid) { threads_.erase(tid); }

  StackId StackOf(const ThreadSnapshot& sleeper);
  // The thread slept from `begin` to `end`, and sleeps on.
  Sample Sleep(ThreadId id, StackId stack, Nanos begin, Nanos end, const OpenCalls& calls);

  const PythonStack& PythonStackOf(uint32_t tid) { return threads_[tid].python; }
  bool has_seen_pool() const { return has_seen_pool_; }
  // A few of the job's own source files.
  const std::set<std::string>& user_files() const { return user_files_; }

 private:
  struct Thread {
    PythonStack python;
    std::vector<NativeFrame> native;
    // The latest stretch of sleep that has had samples before it ended.
    Nanos slept_from = 0;
    Nanos slept_until = 0;
  };

  StackId Push(StackId stack, NameId name, FrameKind kind);
  StackId WithLabels(StackId stack, const OpenCalls& calls);
  StackId WithNativeFrames(StackId stack, const NativeReading& native);
  void PlaceOwn(const PythonStack& python, NativeReading& native, const OpenCalls& calls,
                Sample& sample);
  void PlaceInPool(const NativeReading& native, OnlyCaller only_caller, Sample& sample);
  void NoteUserFiles(const PythonStack& python);

  const TargetInfo& target_;
  PythonStacks& stacks_;
  const CallTable& calls_;
  Interner& names_;
  absl::node_hash_map<uint32_t, Thread> threads_;
  // Who last ran a parallel region, by the hashes of its outer frames.
  absl::flat_hash_map<uint64_t, Caller> region_callers_;
  bool has_seen_pool_ = false;
  std::set<std::string> user_files_;
};

}  // namespace torchtrace
