#include "record/gpu_probes.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "cupti_shim/wire.h"
#include "record/kernel_clock.h"
#include "target/injector.h"

namespace torchtrace {
namespace {

constexpr absl::Duration kInjectionPatience = absl::Seconds(3);
// CUPTI can take seconds to start in a large job.
constexpr Nanos kShimPatience = 5 * kSecond;

}  // namespace

GpuProbes::~GpuProbes() {
  context_.closer.Close(std::move(collecting_));
  context_.closer.Close(std::move(lasting_));
}

std::shared_ptr<const ProbePlan> GpuProbes::ExpectedShim() {
  if (shim_ == nullptr && !context_.options.shim_of_command.empty())
    shim_ = context_.plans.PlanLibrary(context_.options.shim_of_command).value_or(nullptr);
  return shim_;
}

absl::Status GpuProbes::Attach(const ProbePlan& plan, const Attacher& attacher) {
  is_fork_ = attacher.process.IsBareFork();
  has_driver_ |= plan.gpu.is_driver;
  TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.gpu.pinning, lasting_));
  if (plan.gpu.shim_batches.empty())
    return shim_ != nullptr ? AttachShim(*shim_, attacher) : absl::OkStatus();
  if (!is_fork_) expects_shim_until_ = KernelNow() + kShimPatience;
  return AttachShim(plan, attacher);
}

absl::Status GpuProbes::AttachShim(const ProbePlan& plan, const Attacher& attacher) {
  if (!collecting_.empty() && &plan == shim_.get()) return absl::OkStatus();
  TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.gpu.shim_batches, lasting_));
  if (context_.options.finalizes_cupti)
    TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.gpu.shim_finalize, lasting_));
  return attacher.Attach(plan, plan.gpu.shim_collect, collecting_);
}

void GpuProbes::Tend(const Process& process) {
  if (is_collecting()) context_.pacer.Close(id_, LinkGroup::kGpuCalls);
  if (ShouldInject()) {
    has_tried_injecting_ = true;
    injection_ = std::async(
        std::launch::async, [pid = process.pid(), path = context_.options.shim_to_inject] {
          TT_ASSIGN_OR_RETURN(const Process target, Process::Open(pid));
          return InjectLibrary(target, path, wire::kStartSymbol, kInjectionPatience);
        });
  }
  if (!injection_.valid() ||
      injection_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  const absl::Status injected = injection_.get();
  if (injected.ok()) {
    expects_shim_until_ = KernelNow() + kShimPatience;
  } else if (!process.HasExited()) {
    context_.notices.Add(
        fmt::format("There are no kernel times for PID {}, since --inject failed: {}. {}",
                    process.pid(), CauseOf(injected), RemedyOf(injected)));
  }
}

// A forked worker has its parent's libraries and shim, and no use for them unless it calls CUDA.
bool GpuProbes::ShouldInject() const {
  if (context_.options.shim_to_inject.empty() || has_tried_injecting_ || !has_driver_) return false;
  const ProcessTranslator& translator = context_.translator.Of(id_);
  if (translator.shim().has_spoken()) return false;
  return is_fork_ ? translator.has_called_cuda() : collecting_.empty();
}

void GpuProbes::Stop() {
  context_.closer.Close(std::exchange(collecting_, {}));
  context_.pacer.Close(id_, LinkGroup::kShimCalls);
}

bool GpuProbes::is_starting() const {
  return injection_.valid() ||
         (KernelNow() < expects_shim_until_ && !context_.translator.Of(id_).shim().has_spoken());
}

bool GpuProbes::is_collecting() const { return context_.translator.Of(id_).shim().is_collecting(); }

}  // namespace torchtrace
