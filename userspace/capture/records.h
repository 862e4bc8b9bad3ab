// The records: what every source writes and every analysis reads. docs/capture-format.md gives
// their meaning and their encoding.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/units.h"
#include "capture/host.h"
#include "capture/tensor.h"

namespace torchtrace {

// One program image in one process: exec starts a new one. Unlike a PID, it is never reused.
enum class ProcessId : uint32_t { kNone = 0 };
enum class NameId : uint32_t { kNone = 0 };
enum class StackId : uint32_t { kNone = 0 };
enum class ContextId : uint32_t { kNone = 0 };
enum class InputsId : uint32_t { kNone = 0 };

struct ThreadId {
  ProcessId process = ProcessId::kNone;
  uint32_t tid = 0;

  bool operator==(const ThreadId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ThreadId& id) {
    return Hash::combine(std::move(hash),
                         uint64_t{static_cast<uint32_t>(id.process)} << 32 | id.tid);
  }
};

// Which steps count, as in torch.profiler.schedule.
struct Schedule {
  uint32_t skip_first = 0;
  uint32_t wait = 0;
  uint32_t warmup = 0;
  uint32_t active = 0;  // 0 if there is no schedule.
  uint32_t repeat = 0;  // 0 is for ever.

  bool operator==(const Schedule&) const = default;
};

struct CaptureInfo {
  Nanos time = 0;
  Nanos wall_clock = 0;  // Since the Unix epoch, at `time`.
  std::string host;
  std::string tracer_version;
  Nanos probe_cost = 0;  // What one probe hit cost on that machine.
  Schedule schedule;
  std::string step_on;             // The label or op that ends a step, if the user named one.
  std::optional<uint32_t> budget;  // In millionths. Nothing if the recording was to be exact.

  bool operator==(const CaptureInfo&) const = default;
};

// This and the next three are definitions. Each comes before any record that uses its id.
struct Name {
  NameId id = NameId::kNone;
  std::string text;

  bool operator==(const Name&) const = default;
};

// The stacks of samples and of host memory go on from Python's frames to the open labels and ops,
// and to native functions.
enum class FrameKind : uint8_t { kPython = 0, kOp = 1, kNative = 2, kLabel = 3 };

// The innermost frame of a stack. Its caller has a smaller id.
struct StackFrame {
  StackId id = StackId::kNone;
  StackId caller = StackId::kNone;
  NameId file = NameId::kNone;
  NameId function = NameId::kNone;
  uint32_t line = 0;
  bool in_library =
      false;  // PyTorch, an installed package, the standard library or generated code.
  FrameKind kind = FrameKind::kPython;

  bool operator==(const StackFrame&) const = default;
};

// Where in the program an op was called. For backward, where its forward op was.
struct Context {
  ContextId id = ContextId::kNone;
  StackId stack = StackId::kNone;
  NameId module = NameId::kNone;

  bool operator==(const Context&) const = default;
};

enum class ArgumentKind : uint8_t {
  kOther = 0,
  kTensor = 1,      // `values` are its sizes.
  kIntegers = 2,    // Kept only where the count of FLOPs depends on them.
  kUnreadable = 3,  // A tensor whose sizes could not be read.
};

struct Argument {
  ArgumentKind kind = ArgumentKind::kOther;
  uint8_t dtype = 0;  // A c10::ScalarType.
  std::vector<int64_t> values;

  bool operator==(const Argument&) const = default;
};

struct Inputs {
  InputsId id = InputsId::kNone;
  std::vector<Argument> arguments;

  bool operator==(const Inputs&) const = default;
};

// Whose variables gave a rank. kTorch's are those of torchrun, which most launchers imitate.
enum class RankSource : uint8_t { kNone = 0, kTorch = 1, kOpenMpi = 2, kPmi = 3, kSlurm = 4 };

// A process's place in a distributed job, as far as its environment told.
struct Rank {
  RankSource source = RankSource::kNone;
  std::optional<uint32_t> index;
  uint32_t world_size = 0;              // 0 if it is not known.
  std::optional<uint32_t> local_index;  // On its machine.
  bool is_inherited = false;  // A PyTorch process above it has the same, as a worker's rank does.

  bool operator==(const Rank&) const = default;
};

struct ProcessStart {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  uint32_t pid = 0;
  std::string command;
  Rank rank;

  bool operator==(const ProcessStart&) const = default;
};

// The process exited or called exec, or the recording ended. All its sources are off from here.
struct ProcessEnd {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;

  bool operator==(const ProcessEnd&) const = default;
};

struct ThreadName {
  ThreadId thread;
  std::string name;

  bool operator==(const ThreadName&) const = default;
};

struct ThreadEnd {
  Nanos time = 0;
  ThreadId thread;

  bool operator==(const ThreadEnd&) const = default;
};

// kBeats is only ever turned off: the next Beat shows that it is on.
enum class Source : uint32_t { kOps = 0, kTensorAllocations = 1, kGpuWork = 2, kBeats = 3 };

// A source is off from its process's start until a record turns it on.
struct SourceChange {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  Source source = Source::kOps;
  bool on = false;

  bool operator==(const SourceChange&) const = default;
};

// Everything that gets a row is an op of some kind.
enum class OpKind : uint32_t {
  kOperator = 0,
  kLabel = 1,
  kBackward = 2,  // The engine's evaluation of a backward node.
  kNode = 3,      // The node itself.
  kFunction = 4,  // A torch.autograd.Function's forward.
  kCompiledRegion = 5,
  kCompiledKernel = 6,
  // Calls of CUDA's runtime or driver.
  kGpuLaunch = 7,
  kGpuGraphLaunch = 8,
  kGpuTransfer = 9,  // A copy or a memset.
  kGpuWait = 10,
  kGpuAllocation = 11,
};

inline bool IsGpuCall(OpKind kind) {
  return kind >= OpKind::kGpuLaunch && kind <= OpKind::kGpuAllocation;
}
inline bool IsLaunch(OpKind kind) {
  return kind == OpKind::kGpuLaunch || kind == OpKind::kGpuGraphLaunch;
}

inline constexpr Nanos kReadingUnit = 256;

struct OpEnter {
  Nanos time = 0;
  ThreadId thread;
  NameId name = NameId::kNone;
  uint64_t id = 0;       // Unique in the capture, for facts that come later.
  uint32_t weight = 1;   // How many calls this one stands for.
  bool resumed = false;  // It began before `time`, in a part of the capture that is missing.
  OpKind kind = OpKind::kOperator;
  ContextId context = ContextId::kNone;
  InputsId inputs = InputsId::kNone;  // kNone if they were not read.
  uint64_t forward_op = 0;  // For kBackward, the id of the op that made the node, if it was seen.
  NameId starts_module = NameId::kNone;  // Set on the first op in a call of an outermost module.
  std::optional<uint32_t> correlation;   // CUPTI's id for a call of CUDA's, which its work carries.
  bool may_run_nothing = false;          // Such a call was made while a graph was being captured.
  uint32_t reading = 0;  // What reading its stack and inputs took before `time`, in kReadingUnit.
  bool revises_start = false;  // The module's last start was in the middle of a call.

  bool operator==(const OpEnter&) const = default;
};

enum class Ending : uint32_t {
  kReturned = 0,
  kThrew = 1,
  kUnseen = 2,     // A later event proved that the call was over.
  kSuspended = 3,  // A label around it ended first. It is entered again at once, and counts then.
};

// Ends the thread's innermost open op.
struct OpExit {
  Nanos time = 0;
  ThreadId thread;
  Ending ending = Ending::kReturned;

  bool operator==(const OpExit&) const = default;
};

// Ends an op that was entered while nobody was looking.
struct OrphanExit {
  Nanos time = 0;
  ThreadId thread;
  NameId name = NameId::kNone;

  bool operator==(const OrphanExit&) const = default;
};

struct TensorAlloc {
  Nanos time = 0;
  ThreadId thread;
  uint64_t address = 0;
  uint64_t bytes = 0;
  ContextId context = ContextId::kNone;  // Set where it is not that of the innermost open op.
  Pool pool;                             // Afterwards. All zero for the CPU.

  bool operator==(const TensorAlloc&) const = default;
};

struct TensorFree {
  Nanos time = 0;
  ThreadId thread;
  uint64_t address = 0;
  uint64_t bytes = 0;  // 0 if the allocation was not seen.
  Pool pool;

  bool operator==(const TensorFree&) const = default;
};

// A storage that is alive. If one with the same address and size is known, this tells more of it.
struct Storage {
  Nanos time = 0;
  ThreadId thread;  // The tid is 0 for what a census found.
  uint64_t address = 0;
  uint64_t bytes = 0;
  ContextId context = ContextId::kNone;  // As in TensorAlloc.
  bool is_new = false;                   // The thread has just made it, around the allocator.
  Origin origin = Origin::kAllocator;
  TensorFacts facts;
  Device device;

  bool operator==(const Storage&) const = default;
};

// The end of a storage that the allocator did not free.
struct StorageGone {
  Nanos time = 0;
  ThreadId thread;
  uint64_t address = 0;

  bool operator==(const StorageGone&) const = default;
};

// Every live storage of the process has just been listed, so its total is known from here.
struct Census {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  uint64_t storages = 0;

  bool operator==(const Census&) const = default;
};

// The thread's innermost op has made a backward node for its result.
struct NodeMade {
  ThreadId thread;

  bool operator==(const NodeMade&) const = default;
};

// A device's allocator has refused a request, and throws.
struct PoolExhausted {
  Nanos time = 0;
  ThreadId thread;
  uint64_t bytes = 0;
  ContextId context = ContextId::kNone;  // As in TensorAlloc.
  Pool pool;

  bool operator==(const PoolExhausted&) const = default;
};

// CUDA has locked host memory, or with 0 bytes released it.
struct Pinned {
  Nanos time = 0;
  ThreadId thread;
  uint64_t address = 0;
  uint64_t bytes = 0;
  ContextId context = ContextId::kNone;  // As in TensorAlloc.

  bool operator==(const Pinned&) const = default;
};

// A sync is a wait, of the host or of a stream, and takes none of the device's time.
enum class WorkKind : uint8_t { kKernel = 0, kCopy = 1, kSet = 2, kSync = 3 };

// Something that ran on a GPU. It comes some time after the call that launched it, in no order.
struct GpuWork {
  Nanos start = 0;
  ProcessId process = ProcessId::kNone;
  Nanos duration = 0;
  NameId name = NameId::kNone;
  uint32_t correlation = 0;
  WorkKind kind = WorkKind::kKernel;
  bool is_untimed = false;  // CUPTI gave no times, as for work that had yet to finish.
  uint32_t device = 0;
  uint32_t context = 0;
  uint32_t stream = 0;
  uint64_t bytes = 0;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint32_t registers = 0;
  uint32_t shared_memory = 0;

  Nanos end() const { return start + duration; }
  bool operator==(const GpuWork&) const = default;
};

// Records of work that CUPTI or the shim had no room for.
struct GpuWorkDropped {
  ProcessId process = ProcessId::kNone;
  uint64_t count = 0;

  bool operator==(const GpuWorkDropped&) const = default;
};

// Where a thread's time went, in the stretch that ends at `time`. The stack is that of its end.
struct Sample {
  Nanos time = 0;
  ThreadId thread;
  Nanos running = 0;
  Nanos queued = 0;     // For a processor.
  Nanos throttled = 0;  // By its cgroup.
  Nanos blocked = 0;
  uint32_t switches = 0;
  StackId stack = StackId::kNone;
  ContextId context = ContextId::kNone;  // Of its innermost op.
  bool holds_gil = false;
  bool waits_for_gil = false;
  bool collects_garbage = false;
  bool is_in_pool = false;  // The thread is one of OpenMP's.
  uint32_t serves = 0;  // The thread whose op it works on. The stack then starts with that one's.
  StackId compiles =
      StackId::kNone;  // The function that torch.compile works on, at its first line.

  Nanos duration() const { return running + queued + throttled + blocked; }
  bool operator==(const Sample&) const = default;
};

// In order of preference.
enum class StepSource : uint8_t {
  kNamed = 0,
  kOptimizer = 1,
  kDataLoader = 2,
  kModule = 3,
  kNone = 4
};

// The job has come to the same place in its step again. Under a budget these count the steps, in
// windows and between them.
struct Beat {
  Nanos time = 0;
  ThreadId thread;
  StepSource source = StepSource::kNamed;
  NameId marker = NameId::kNone;  // The label, op or module that the steps go by.
  bool follows_silence = false;   // Beats before it may have gone unheard.
  Nanos queued = 0;               // Or throttled, since the thread's last beat.
  Nanos cost = 0;                 // Of the probes since then, between windows.

  bool operator==(const Beat&) const = default;
};

// By how much tracing is estimated to have held up the process since the last such record.
struct Spending {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  Nanos cost = 0;

  bool operator==(const Spending&) const = default;
};

// The processors that a process may use.
struct CpuAllowance {
  ProcessId process = ProcessId::kNone;
  uint32_t processors = 0;  // By its affinity.
  uint32_t quota = 0;       // Thousandths of a processor, by its tightest cgroup. 0 if none.
  std::string cgroup;
  std::string pool_location;  // The line that sets its number of threads, if one was found.

  bool operator==(const CpuAllowance&) const = default;
};

// Bytes that go with a stack, estimated from samples.
struct StackShare {
  static constexpr uint8_t kCopiedOnWrite = 1;
  // The stack is that of a tensor or an array which had the pages, and may be gone.
  static constexpr uint8_t kHeldAnotherBlock = 2;

  StackId stack = StackId::kNone;
  uint8_t kind = 0;  // A Part or a HeapFigure.
  uint8_t flags = 0;
  uint64_t bytes = 0;

  bool operator==(const StackShare&) const = default;
};

struct HostMemory {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  Breakdown breakdown;
  MemoryLimit limit;  // The one with the least room left.
  // By Part, what has become resident since the process was first traced, and still is.
  std::vector<StackShare> stacks;

  bool operator==(const HostMemory&) const = default;
};

enum class HeapFigure : uint8_t { kAllocated = 0, kLive = 1, kPeak = 2 };

// The malloc blocks since the process was first traced, without those of tensors.
struct HeapUsage {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  uint64_t allocated_bytes = 0;
  uint64_t live_bytes = 0;
  uint64_t peak_bytes = 0;
  bool is_partial = false;         // Events were lost, or there were too many blocks to follow.
  std::vector<StackShare> stacks;  // By HeapFigure.

  bool operator==(const HeapUsage&) const = default;
};

// The kernel has killed the process for want of memory.
struct OutOfMemory {
  Nanos time = 0;
  ProcessId process = ProcessId::kNone;
  MemoryLimit limit;               // None if it was the machine's own memory.
  std::vector<StackShare> stacks;  // As in HostMemory, up to the end, but with no parts.

  bool operator==(const OutOfMemory&) const = default;
};

// The kernel dropped events of any process in the `duration` before `time`. No op stays open.
struct Loss {
  Nanos time = 0;
  Nanos duration = 0;
  uint64_t events = 0;

  bool operator==(const Loss&) const = default;
};

// Something that the recorder could not do, in words for the user.
struct Notice {
  std::string text;

  bool operator==(const Notice&) const = default;
};

struct CaptureEnd {
  Nanos time = 0;

  bool operator==(const CaptureEnd&) const = default;
};

// Made by the reader and never stored: the file lacks the `duration` after `time`. Every process
// ends at `time`, and those that still ran after the gap start again.
struct FileGap {
  Nanos time = 0;
  Nanos duration = 0;
  std::string cause;

  bool operator==(const FileGap&) const = default;
};

using Record =
    std::variant<CaptureInfo, Name, StackFrame, Context, Inputs, ProcessStart, ProcessEnd,
                 ThreadName, ThreadEnd, SourceChange, OpEnter, OpExit, OrphanExit, TensorAlloc,
                 TensorFree, Storage, StorageGone, Census, NodeMade, HostMemory, HeapUsage,
                 OutOfMemory, PoolExhausted, Pinned, GpuWork, GpuWorkDropped, Sample, Beat,
                 Spending, CpuAllowance, Loss, Notice, CaptureEnd, FileGap>;

// A thread's records come in the order in which it caused them. Between threads, times may step
// back a little.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void Consume(const Record& record) = 0;
};

// The most calls that a thread may have open. Deeper ones count as their parent's own time.
inline constexpr size_t kMaxCallDepth = 1024;

// Lets std::visit take a lambda for each kind of record.
template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace torchtrace
