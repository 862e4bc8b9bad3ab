// What the shim and the tracer agree on. The shim has no socket, file or setting: it calls empty
// marker functions, on which the tracer puts uprobes. It knows that a marker is probed because the
// kernel has replaced its first byte, and puts the byte back when the tracer leaves or dies.
//
// A job may have loaded an older or newer shim than the tracer's. So numbers keep their meanings,
// structs grow only at their ends, and readers skip what they do not know.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace torchtrace::wire {

inline constexpr std::string_view kShimFile = "libtorchtrace_cupti.so";

// int (void). Starts the shim's thread and calls nothing of CUDA's, so any thread may run it. 1 is
// success. The driver calls InitializeInjection, which also starts collecting if it is wanted.
inline constexpr std::string_view kStartSymbol = "torchtrace_shim_start";

// void (const char* name, uint64_t correlation, uint64_t flags), on the thread that makes a call of
// CUDA's for which KindOfCall is not kNone. A driver call under a runtime call is not marked.
// The shim collects while the marker for batches is probed, and this one or kCollectSymbol.
inline constexpr std::string_view kCallBeginsSymbol = "torchtrace_shim_call_begins";
inline constexpr uint64_t kDuringGraphCapture = 1;  // A flag: the call may run nothing.
// void (void), when that call returns.
inline constexpr std::string_view kCallEndsSymbol = "torchtrace_shim_call_ends";
// void (const void* batch, uint64_t bytes), on any thread. If this alone is still probed, the shim
// delivers what is left, and then a status of kStopped.
inline constexpr std::string_view kBatchSymbol = "torchtrace_shim_batch";
// Never called. It keeps the shim collecting while the calls' probes come and go.
inline constexpr std::string_view kCollectSymbol = "torchtrace_shim_collect";
// Never called. If it was probed during collection, cuptiFinalize follows the end of that.
inline constexpr std::string_view kFinalizeSymbol = "torchtrace_shim_finalize";

enum class CallKind : uint8_t { kNone, kLaunch, kTransfer, kWait, kAllocation };

// By the name of a runtime or driver function, with or without suffixes such as _v2 and _ptsz.
constexpr CallKind KindOfCall(std::string_view name) {
  if (name.starts_with("__")) name.remove_prefix(2);
  if (!name.starts_with("cu")) return CallKind::kNone;
  name.remove_prefix(name.starts_with("cuda") ? 4 : 2);
  name = name.substr(0, name.find('_'));
  if (name.starts_with("LaunchKernel") || name == "LaunchCooperativeKernel" ||
      name == "GraphLaunch")
    return CallKind::kLaunch;
  if (name.starts_with("Memcpy") || name.starts_with("Memset")) return CallKind::kTransfer;
  if (name.ends_with("Synchronize")) return CallKind::kWait;
  for (const std::string_view allocation :
       {"Malloc", "Free", "HostAlloc", "MallocHost", "FreeHost", "HostRegister", "HostUnregister",
        "MemAlloc", "MemFree"}) {
    if (name == allocation) return CallKind::kAllocation;
  }
  return CallKind::kNone;
}

// A batch is a run of entries, each of which starts with this. All are aligned to 8 bytes.
inline constexpr size_t kMaxBatchBytes = 16 << 10;
enum class EntryType : uint32_t { kStatus = 1, kName = 2, kWork = 3 };
struct EntryHeader {
  EntryType type;
  uint32_t bytes;  // With this header and any padding.
};

enum class State : uint32_t {
  kCollecting = 1,
  kStopped = 2,
  kNoCupti = 3,      // No libcupti could be loaded.
  kCuptiTooOld = 4,  // Its version is too old, or it lacks a function.
  kOtherClient = 5,  // Another tool has subscribed to CUPTI.
  kCuptiFailed = 6,  // `error` says how.
};

// Sent when the state changes, and at each of the shim's rounds while it is asked to collect.
struct Status {
  EntryHeader header;
  State state;
  uint32_t error;          // A CUptiResult.
  uint32_t cupti_version;  // From cuptiGetVersion, or 0.
  uint32_t reserved;
  uint64_t dropped;  // Records that CUPTI or the shim lost since the last status.
};

// A kernel's name as CUPTI gives it follows, not demangled. It comes before the first use of its
// key in each of CUPTI's buffers, so a tracer can join at any time. A key may be used again.
inline constexpr size_t kMaxNameBytes = 8 << 10;
struct Name {
  EntryHeader header;
  uint64_t key;
  uint64_t length;
};

enum class WorkKind : uint8_t { kKernel = 0, kCopy = 1, kSet = 2, kSync = 3 };

// Something that ran on a device, or for kSync a wait on the host or in a stream.
struct Work {
  EntryHeader header;
  uint64_t start;  // CLOCK_REALTIME. Both are 0 if it could not be timed.
  uint64_t end;
  uint64_t name;  // A kernel's key.
  uint64_t bytes;
  uint32_t correlation;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t graph;  // 0 unless it is part of a graph's replay.
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_memory;  // Static and dynamic, in bytes.
  uint16_t registers;
  WorkKind kind;
  uint8_t subtype;      // A CUpti_ActivityMemcpyKind or CUpti_ActivitySynchronizationType.
  uint8_t source;       // CUpti_ActivityMemoryKind, of a copy.
  uint8_t destination;  // The same, of a copy or a memset.
  uint16_t reserved;
};

static_assert(sizeof(Status) == 32 && sizeof(Name) == 24 && sizeof(Work) == 96);

}  // namespace torchtrace::wire
