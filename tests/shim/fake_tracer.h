// Plays the tracer's part with no privilege: it changes a marker's first byte as a uprobe does, and
// redirects the marker to a function that records the call.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "cupti_shim/wire.h"

namespace torchtrace::shim {

struct MarkedCall {
  std::string name;
  uint64_t correlation = 0;
  uint64_t flags = 0;
  bool ended = false;

  bool operator==(const MarkedCall&) const = default;
};

struct NamedWork : wire::Work {
  std::string kernel;
};

struct Received {
  std::vector<MarkedCall> calls;
  std::vector<NamedWork> work;
  std::vector<wire::Status> statuses;
  size_t call_ends = 0;
  size_t names = 0;
  size_t batches = 0;
  uint64_t dropped = 0;

  bool IsIn(wire::State state) const { return !statuses.empty() && statuses.back().state == state; }
};

template <typename Condition>
bool Eventually(Condition done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

class FakeTracer {
 public:
  explicit FakeTracer(void* library = RTLD_DEFAULT) : library_(library) { Clear(); }
  FakeTracer(const FakeTracer&) = delete;
  FakeTracer& operator=(const FakeTracer&) = delete;
  ~FakeTracer() { Detach(); }

  void Attach() {
    Probe(wire::kBatchSymbol, OnBatch);
    Probe(wire::kCallEndsSymbol, OnCallEnds);
    Probe(wire::kCallBeginsSymbol, OnCallBegins);
  }
  void AskToFinalize() { Probe(wire::kFinalizeSymbol, OnCallEnds); }
  void AskToStop() { Unprobe(wire::kCallBeginsSymbol); }
  void Detach() {
    for (const std::string_view marker : {wire::kBatchSymbol, wire::kCallBeginsSymbol,
                                          wire::kCallEndsSymbol, wire::kFinalizeSymbol}) {
      Unprobe(marker);
    }
  }

  Received received() const {
    const std::lock_guard lock(state_.mutex);
    return state_.received;
  }
  void Clear() {
    const std::lock_guard lock(state_.mutex);
    state_.received = {};
    state_.names.clear();
  }
  bool WaitFor(wire::State state) const {
    return Eventually([&] { return received().IsIn(state); });
  }

 private:
  struct State {
    // The shim's thread may be in a handler when a test forks.
    State() {
      const auto unlock = [] { state_.mutex.unlock(); };
      pthread_atfork([] { state_.mutex.lock(); }, unlock, unlock);
    }

    std::mutex mutex;
    Received received;
    std::map<uint64_t, std::string> names;
  };

  uint8_t* WritableMarker(std::string_view symbol) {
    auto* marker = static_cast<uint8_t*>(dlsym(library_, std::string(symbol).c_str()));
    const size_t page = getpagesize();
    if (marker == nullptr || mprotect(marker - reinterpret_cast<uintptr_t>(marker) % page, page,
                                      PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
      throw std::runtime_error("cannot patch " + std::string(symbol));
    }
    return marker;
  }

  // An int3 would kill the shim's thread, which blocks SIGTRAP. Changing one byte is as safe for a
  // running thread: `test al, imm8` swallows the `ret`, and falls through to a jump in the padding.
  template <typename Function>
  void Probe(std::string_view symbol, Function* handler) {
    constexpr uint8_t kJumpThroughNextWord[] = {0xff, 0x25, 0, 0, 0, 0};
    constexpr uint8_t kTestAl = 0xa8;
    uint8_t* marker = WritableMarker(symbol);
    memcpy(marker + 2, kJumpThroughNextWord, sizeof(kJumpThroughNextWord));
    memcpy(marker + 8, &handler, sizeof(void*));
    std::atomic_ref<uint8_t>{*marker}.store(kTestAl);
  }
  void Unprobe(std::string_view symbol) {
    constexpr uint8_t kNop = 0x90;
    std::atomic_ref<uint8_t>{*WritableMarker(symbol)}.store(kNop);
  }

  static void OnCallBegins(const char* name, uint64_t correlation, uint64_t flags) {
    const std::lock_guard lock(state_.mutex);
    state_.received.calls.push_back({name, correlation, flags});
  }

  static void OnCallEnds() {
    const std::lock_guard lock(state_.mutex);
    ++state_.received.call_ends;
    if (!state_.received.calls.empty()) state_.received.calls.back().ended = true;
  }

  static void OnBatch(const char* batch, uint64_t bytes) {
    const std::lock_guard lock(state_.mutex);
    if (bytes == 0 || bytes > wire::kMaxBatchBytes) throw std::length_error("a batch's size");
    ++state_.received.batches;
    for (const char* end = batch + bytes; batch < end;) {
      const auto& header = *reinterpret_cast<const wire::EntryHeader*>(batch);
      if (header.bytes == 0 || header.bytes % 8 != 0 || header.bytes > end - batch) {
        throw std::length_error("an entry's size");
      }
      OnEntry(header.type, batch);
      batch += header.bytes;
    }
  }

  static void OnEntry(wire::EntryType type, const char* entry) {
    Received& received = state_.received;
    if (type == wire::EntryType::kStatus) {
      received.statuses.push_back(*reinterpret_cast<const wire::Status*>(entry));
      received.dropped += received.statuses.back().dropped;
    } else if (type == wire::EntryType::kName) {
      const auto& name = *reinterpret_cast<const wire::Name*>(entry);
      state_.names[name.key].assign(entry + sizeof(name), name.length);
      ++received.names;
    } else {
      const auto& work = *reinterpret_cast<const wire::Work*>(entry);
      const bool named = work.kind == wire::WorkKind::kKernel;
      received.work.push_back({work, named ? state_.names.at(work.name) : ""});
    }
  }

  // Never destroyed: the shim delivers during exit.
  static inline State& state_ = *new State;

  void* library_;
};

}  // namespace torchtrace::shim
