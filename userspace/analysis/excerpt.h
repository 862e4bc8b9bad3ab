// What each thread and GPU stream did in a few stretches of a recording, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/excerpt_choice.h"

namespace torchtrace {

struct Track {
  enum class Kind : uint8_t { kSamples, kCalls, kStream };

  ProcessId process = ProcessId::kNone;
  bool is_on_gpu = false;  // So that a process's streams come after its threads.
  uint32_t device = 0;
  uint32_t id = 0;  // Of the thread or the stream.
  Kind kind = Kind::kCalls;

  auto operator<=>(const Track&) const = default;
};

// A call, a sample or a piece of a GPU's work. It may reach beyond its excerpt.
struct Happening {
  Track track;
  Nanos begin = 0;
  Nanos duration = 0;
  NameId name = NameId::kNone;      // For a sample, its innermost op, if any.
  NameId launcher = NameId::kNone;  // Of a GPU's work.
  StackId stack = StackId::kNone;
  NameId module = NameId::kNone;
  InputsId inputs = InputsId::kNone;
  OpKind op_kind = OpKind::kOperator;
  WorkKind work_kind = WorkKind::kKernel;
  Activity activity = Activity::kOps;  // Of a sample, that which took most of its time.
  bool is_whole = true;
};

struct Excerpt {
  struct Row {
    Track track;
    uint32_t pid = 0;
    std::string thread;
    std::vector<Happening> happenings;  // In order, with a call before those in it.
  };

  ExcerptChoice choice;
  std::vector<Row> rows;  // The lead's first.
  // What was left out for room. Calls go shortest first, so none that is kept lacks its caller.
  uint64_t shorter_left_out = 0;
  Nanos longest_left_out = 0;
  size_t rows_left_out = 0;
};

struct ExcerptLimits {
  size_t happenings = 20'000;  // Of calls and work, and as many samples.
  size_t rows = 80;
};

class ExcerptBuilder final : public RecordSink, private CallObserver {
 public:
  ExcerptBuilder(const Survey& survey, const std::vector<ExcerptChoice>& choices,
                 ExcerptLimits limits = {});

  void Consume(const Record& record) override { replay_.Consume(record); }

  std::vector<Excerpt> Build() &&;

 private:
  // Keeps the longest.
  struct Sieve {
    std::vector<Happening> kept;
    uint64_t left_out = 0;
    Nanos longest_left_out = -1;

    void Add(const Happening& happening, size_t most);
    void CutTo(size_t most);
  };
  struct Growing {
    ExcerptChoice choice;
    Sieve calls;
    Sieve samples;
  };

  void OnCall(const Call& call, Callers callers) override;
  void OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) override;
  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window) override;
  void OnProcess(const ProcessStart& start) override { pids_[start.process] = start.pid; }
  void OnThreadName(const ThreadName& name) override { thread_names_[name.thread] = name.name; }
  bool IsWanted(Nanos begin, Nanos end) const;
  void Add(Happening happening, ContextId context);
  Excerpt Finish(Growing& growing);

  ProcessId lead_;
  ExcerptLimits limits_;
  Replay replay_;
  std::vector<Growing> excerpts_;
  absl::flat_hash_map<ProcessId, uint32_t> pids_;
  absl::flat_hash_map<ThreadId, std::string> thread_names_;
};

}  // namespace torchtrace
