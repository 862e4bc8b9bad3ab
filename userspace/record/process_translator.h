// Turns one process's events into records.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "bpf/events.h"
#include "record/address_map.h"
#include "record/beat_finder.h"
#include "record/call_decoder.h"
#include "record/host_translator.h"
#include "record/module_calls.h"
#include "record/open_calls.h"
#include "record/python_stacks.h"
#include "record/sample_translator.h"
#include "record/shim_translator.h"
#include "record/storage_ledger.h"

namespace torchtrace {

struct Pacing {
  std::optional<double> budget;  // Nothing for an exact recording.
  std::string step_on;
};

// What the translators of all processes share.
struct TranslatorContext {
  RecordSink& sink;
  Interner& names;
  const CallTable& calls;
  Notices& notices;
  Pacing pacing;
  CallDecoder decoder{names, calls};
  uint64_t last_op_id = 0;
  // A block beyond these is freed with no size, which is reported. A node beyond these is charged
  // to the call of backward.
  size_t room_for_blocks = 1'000'000;
  size_t room_for_nodes = 250'000;
  size_t room_for_heap = 4'000'000;
  SharedCodes symbols;
};

class ProcessTranslator {
 public:
  ProcessTranslator(ProcessId id, const TargetInfo& target, TranslatorContext& context)
      : id_(id),
        target_(target),
        context_(context),
        decoder_memory_{id, ProcessMemory(target.pid)} {}

  void Describe(const TargetInfo& target) {
    target_ = target;
    host_.OnNewCode();
  }
  void Admit(Nanos time);
  // `admit` is called if, before the process is admitted, its window proves too dear to waste.
  void CallIfHeavy(std::function<void(Nanos)> admit, Nanos trap_cost);
  void OnAllocatorProbed(Nanos time);

  // It starts in a window.
  void OpenWindow(Nanos time);
  void CloseWindow(Nanos time);
  bool is_in_window() const { return is_in_window_; }
  // The call got its probes within the window, so an exit with no entry says nothing of its start.
  void ExpectOrphan(uint32_t call) { late_calls_.insert(call); }
  void ExpectBeats(const BeatSite& site);
  const std::optional<BeatSite>& beat_site() const { return beat_finder_.site(); }
  const StepCosts& step_costs() const { return step_costs_; }

  // Names the thread, and gives the stack for OnSleep.
  StackId DescribeSleeper(const ThreadSnapshot& sleeper);
  void OnSleep(uint32_t tid, StackId stack, Nanos begin, Nanos end);

  // Returns whether the event counted.
  bool Translate(const EventHeader& header, std::string_view event);
  void TranslateLate(const EventHeader& header, std::string_view event, Nanos end);
  void OnLoss();

  StorageLedger& storages() { return ledger_; }
  HostTranslator& host() { return host_; }
  const SampleTranslator& samples() const { return samples_; }
  const ShimTranslator& shim() const { return shim_; }
  bool has_called_cuda() const { return has_called_cuda_; }

 private:
  struct Thread {
    ThreadId id;
    OpenCalls calls;
    PythonStack python;
    ContextId context = ContextId::kNone;  // Of `python`.
    ModuleCalls module_calls;
    ContextId last_backward_context = ContextId::kNone;
    std::optional<OpenCall> label;  // Entered, and waiting for its object.
    // The outermost op that it was in when the recording began, until that ends.
    std::optional<CallEvent> early_op;
    uint64_t requested_bytes = 0;
    Nanos last_time = 0;
    Nanos queued_at_beat = 0;
    std::string name;
    Nanos next_naming = 0;
  };
  // The forward op that made a backward node.
  struct NodeOrigin {
    uint64_t fingerprint;
    uint64_t op;
    ContextId context;
  };

  Thread& ThreadOf(uint32_t tid);
  // Each is false if the event is of another kind.
  bool OnStack(const EventHeader& header, std::string_view event);
  bool OnMetered(const EventHeader& header, std::string_view event);
  void OnSample(Thread& thread, const SampleEvent& event);
  void OnThreadExit(Thread& thread, Nanos time);
  void OnEarlyEvent(Thread& thread, Nanos time, std::string_view event);
  void SetSources(Nanos time, bool on);
  void ForgetOpenCalls();
  Occasion EdgeAt(Nanos time) const;
  void FollowEarlyOp(Thread& thread, const CallEvent& event, bool is_early) const;
  void OnEnter(Thread& thread, Nanos time, std::string_view event);
  void OnGpuCall(Thread& thread, const CallEvent& entry, OpenCall call);
  void OnShimBatch(std::string_view event, std::optional<Nanos> end);
  void OnExit(Thread& thread, Nanos time, const CallEvent& event);
  void OnAddress(Thread& thread, Nanos time, const MemoryEvent& event);
  // False if the event is of another kind.
  bool OnStorage(Thread& thread, Occasion::Phase phase, std::string_view bytes);
  void OnPool(const Occasion& at, const PoolEvent& event);
  Origin OriginOfMapping(Range range, Occasion::Phase phase);
  ContextId ContextOutsideOps(const Thread& thread);
  StackId StackWithOps(const Thread& thread);
  void OnLabelEnd(Thread& thread, Nanos time, uint64_t address);
  void Place(Thread& thread, const DecodedCall& decoded, OpenCall& call);
  ContextId OnTopOfForward(const Thread& thread, const OpenCall& parent);
  void NameThread(Thread& thread, const PythonStack& stack, Nanos time);

  ProcessId id_;
  TargetInfo target_;
  TranslatorContext& context_;
  DecoderMemory decoder_memory_;
  Nanos admitted_ = std::numeric_limits<Nanos>::max();
  PythonStacks stacks_{target_, context_.names, context_.sink};
  absl::node_hash_map<uint32_t, Thread> threads_;
  Thread* last_thread_ = nullptr;
  StorageLedger ledger_{id_, context_.sink, context_.room_for_blocks};
  HostTranslator host_{target_.pid, context_.names, context_.symbols, ledger_,
                       context_.room_for_heap};
  ShimTranslator shim_{id_, context_.sink, context_.names, context_.notices};
  SampleTranslator samples_{target_, stacks_, context_.calls, context_.names};
  bool has_called_cuda_ = false;
  bool has_allocator_ = false;
  bool is_in_window_ = true;
  Nanos window_opened_ = 0;
  absl::flat_hash_set<uint32_t> late_calls_;
  std::function<void(Nanos)> admit_if_heavy_;
  Nanos trap_cost_ = 0;
  Nanos early_cost_ = 0;
  BeatFinder beat_finder_{context_.names, context_.calls, context_.pacing.step_on};
  Beat next_beat_;
  StepCosts step_costs_;
  AddressMap<NodeOrigin> nodes_{context_.room_for_nodes};
  absl::flat_hash_map<uint64_t, uint32_t> label_threads_;  // By the label's object.
};

}  // namespace torchtrace
