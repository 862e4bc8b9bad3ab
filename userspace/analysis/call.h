// A finished call, and the interface through which an analysis gets them.
#pragma once

#include <cstdint>
#include <span>

#include "analysis/extrapolation.h"
#include "analysis/process_clock.h"
#include "base/saturating.h"
#include "capture/records.h"

namespace torchtrace {

struct GpuUsage {
  Nanos time = 0;  // Of the work that was launched.
  Nanos wait = 0;  // In which the thread was blocked on the GPU.
  uint64_t launches = 0;
  uint64_t allocated_bytes = 0;
  uint64_t freed_bytes = 0;

  GpuUsage& operator+=(const GpuUsage& other) {
    time = SaturatingAdd(time, other.time);
    wait = SaturatingAdd(wait, other.wait);
    launches = SaturatingAdd(launches, other.launches);
    allocated_bytes = SaturatingAdd(allocated_bytes, other.allocated_bytes);
    freed_bytes = SaturatingAdd(freed_bytes, other.freed_bytes);
    return *this;
  }
  GpuUsage operator*(uint32_t weight) const {
    return {SaturatingMultiply(time, weight), SaturatingMultiply(wait, weight),
            SaturatingMultiply(launches, weight), SaturatingMultiply(allocated_bytes, weight),
            SaturatingMultiply(freed_bytes, weight)};
  }
  bool is_zero() const {
    return (static_cast<uint64_t>(time | wait) | launches | allocated_bytes | freed_bytes) == 0;
  }
  bool operator==(const GpuUsage&) const = default;
};

struct Usage {
  Nanos time = 0;
  uint64_t allocated_bytes = 0;
  uint64_t freed_bytes = 0;
  uint64_t flops = 0;  // Of matrix products and convolutions.
  GpuUsage gpu;

  [[gnu::always_inline]] Usage& operator+=(const Usage& other) {
    time = SaturatingAdd(time, other.time);
    allocated_bytes = SaturatingAdd(allocated_bytes, other.allocated_bytes);
    freed_bytes = SaturatingAdd(freed_bytes, other.freed_bytes);
    flops = SaturatingAdd(flops, other.flops);
    if (!other.gpu.is_zero()) gpu += other.gpu;
    return *this;
  }
  Usage operator*(uint32_t weight) const {
    if (weight == 1) return *this;
    return {SaturatingMultiply(time, weight), SaturatingMultiply(allocated_bytes, weight),
            SaturatingMultiply(freed_bytes, weight), SaturatingMultiply(flops, weight),
            gpu * weight};
  }
  bool operator==(const Usage&) const = default;
};

struct Call {
  OpEnter enter;
  Usage total;
  Usage self;
  // False if its start or its end was not seen. The usage is then that of the part that was.
  bool whole = true;
  Ending ending = Ending::kReturned;
  Nanos duration = 0;    // By the clock. The usage's times are without the probes'.
  Nanos probe_time = 0;  // What was subtracted from its self time.

  Nanos end() const { return enter.time + duration; }
  // A label that is split in pieces counts once.
  uint32_t count() const { return ending == Ending::kSuspended ? 0 : enter.weight; }
};

// The calls that are open around one, outermost first.
using Callers = std::span<const OpEnter>;

struct Launcher;

class CallObserver {
 public:
  virtual ~CallObserver() = default;
  // Children come before their parent. A child that merged into its parent does not come, but is
  // still among its own children's callers.
  virtual void OnCall(const Call& call, Callers callers) = 0;
  // GPU time for a call that has come already. Only its `enter`, `whole` and that time are set.
  virtual void OnGpuTime(const Call& /*call*/) {}
  // All of it, since work from outside the scope keeps a device busy too. `launch` may be null.
  virtual void OnGpuWork(const GpuWork& /*work*/, const Launcher* /*launch*/, bool /*in_scope*/) {}
  // The last of `calls` is the one that waited.
  virtual void OnGpuWait(Callers /*calls*/, Nanos /*end*/, Nanos /*duration*/) {}
  // Cut to the scope. Between windows, samples are all that there is of the ops.
  virtual void OnSample(const Sample& /*sample*/, const StackFacts& /*facts*/, bool /*in_window*/) {
  }
  virtual void OnStretch(ProcessId /*process*/, Nanos /*end*/, Stretch /*stretch*/) {}
  // After the process's last call.
  virtual void OnScaling(ProcessId /*process*/, const Scaling& /*scaling*/,
                         const TimeSplit& /*time*/) {}
  // As the process ends, and whatever the scope.
  virtual void OnSteps(ProcessId /*process*/, const ProcessSteps& /*steps*/) {}
  virtual void OnCpuAllowance(const CpuAllowance& /*allowance*/) {}
  virtual void OnSource(const SourceChange& /*change*/) {}
  virtual void OnProcessEnd(const ProcessEnd& /*end*/) {}
  // Bytes only: ProcessClock counts the time.
  virtual void OnOutsideOps(ThreadId /*thread*/, const Usage& /*usage*/) {}
  virtual void OnProcess(const ProcessStart& /*start*/) {}
  virtual void OnThreadName(const ThreadName& /*name*/) {}
};

}  // namespace torchtrace
