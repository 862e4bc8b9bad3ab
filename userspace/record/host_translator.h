// Follows one process's page faults, mappings and malloc calls, each with a stack that runs from
// Python's frames through the ops to native code.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "bpf/events.h"
#include "capture/interner.h"
#include "record/heap_ledger.h"
#include "record/resident_ledger.h"
#include "record/storage_ledger.h"
#include "target/unwinder.h"

namespace torchtrace {

class HostTranslator {
 public:
  // Gives the thread's Python frames and ops.
  using OuterStack = absl::FunctionRef<StackId()>;

  HostTranslator(pid_t pid, Interner& names, SharedCodes& symbols, StorageLedger& storages,
                 size_t& room_for_heap)
      : names_(names), storages_(storages), unwinder_(pid, symbols), heap_(room_for_heap) {}

  // A NativeStackEvent's frames, innermost first.
  std::vector<NativeFrame> Unwind(std::string_view event);
  void OnNativeStack(std::string_view event);
  // False if the event is of another kind.
  bool Translate(std::string_view event, OuterStack outer);
  void PrepareToUnwind(uint64_t address) { unwinder_.Prepare(address); }
  void OnNewCode() { unwinder_.Forget(); }
  void OnLoss();

  ResidentLedger& resident() { return resident_; }
  HeapLedger& heap() { return heap_; }

 private:
  bool IsForTensor(const SiteEvent& fault);
  StackId StackOf(const SiteEvent& event, OuterStack outer);

  Interner& names_;
  StorageLedger& storages_;
  Unwinder unwinder_;
  absl::flat_hash_map<uint64_t, std::vector<StackFrame>> native_stacks_;  // Outermost first.
  ResidentLedger resident_;
  HeapLedger heap_;
};

}  // namespace torchtrace
