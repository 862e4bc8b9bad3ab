// One process's probes on CUDA and on the CUPTI shim, and the shim's injection.
#pragma once

#include <future>
#include <vector>

#include "absl/functional/function_ref.h"
#include "record/probe_context.h"
#include "target/process.h"

namespace torchtrace {

class GpuProbes {
 public:
  using Links = std::vector<UniqueFd>;
  using Attacher =
      absl::FunctionRef<absl::Status(const ProbePlan& file, const Sites& sites, Links& links)>;

  GpuProbes(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  GpuProbes(const GpuProbes&) = delete;
  GpuProbes& operator=(const GpuProbes&) = delete;
  ~GpuProbes();

  absl::Status Attach(const ProbePlan& plan, const Process& process, Attacher attach);

  // Injects the shim when that is due, and removes the probes that it makes needless.
  void Tend(const Process& process);

  // Tells the shim to stop collecting. It then delivers what is left.
  void Stop();
  // Whether a shim is on its way in, or is in and has yet to say whether it collects.
  bool is_starting() const;
  bool is_collecting() const;

 private:
  absl::Status AttachShim(const ProbePlan& plan, Attacher attach);
  bool ShouldInject() const;
  void Close(Links& links);

  ProbeContext& context_;
  ProcessId id_;
  Links calls_;
  Links shim_calls_;
  Links lasting_;
  std::shared_ptr<const ProbePlan> shim_;  // If it was probed before it was loaded.
  bool is_fork_ = false;
  bool has_driver_ = false;
  bool has_tried_injecting_ = false;
  Nanos expects_shim_until_ = 0;
  std::future<absl::Status> injection_;
};

}  // namespace torchtrace
