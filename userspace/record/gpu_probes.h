// One process's lasting probes on CUDA and on the CUPTI shim, and the shim's injection. Those on
// calls come and go with its windows.
#pragma once

#include <future>
#include <vector>

#include "absl/functional/function_ref.h"
#include "record/attacher.h"
#include "record/probe_context.h"
#include "target/process.h"

namespace torchtrace {

class GpuProbes {
 public:
  GpuProbes(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  GpuProbes(const GpuProbes&) = delete;
  GpuProbes& operator=(const GpuProbes&) = delete;
  ~GpuProbes();

  // The shim that the driver will load, if one is known. The kernel puts probes in a file as it is
  // mapped, so the first kernel is seen with no pause.
  std::shared_ptr<const ProbePlan> ExpectedShim();
  // Call it once the probes on the file's calls are in.
  absl::Status Attach(const ProbePlan& plan, const Attacher& attacher);

  // Injects the shim when that is due, and removes the probes that it makes needless.
  void Tend(const Process& process);

  // Tells the shim to stop collecting. It then delivers what is left.
  void Stop();
  // Whether a shim is on its way in, or is in and has yet to say whether it collects.
  bool is_starting() const;
  bool is_collecting() const;

 private:
  absl::Status AttachShim(const ProbePlan& plan, const Attacher& attacher);
  bool ShouldInject() const;

  ProbeContext& context_;
  ProcessId id_;
  Links collecting_;
  Links lasting_;
  std::shared_ptr<const ProbePlan> shim_;  // If it was probed before it was loaded.
  bool is_fork_ = false;
  bool has_driver_ = false;
  bool has_tried_injecting_ = false;
  Nanos expects_shim_until_ = 0;
  std::future<absl::Status> injection_;
};

}  // namespace torchtrace
