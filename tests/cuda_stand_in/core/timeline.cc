#include "core/timeline.h"

#include <algorithm>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/kernels.h"
#include "core/observer.h"
#include "core/support.h"
#include "core/work_log.h"

namespace cuda_stand_in {
namespace {

constexpr uint32_t kDefaultStreamId = 7;
constexpr uint32_t kNoStream = CUPTI_SYNCHRONIZATION_INVALID_VALUE;
constexpr uint64_t kLaunchLatency = 3 * kMicrosecond;

CUresult WaitAndReport(uint64_t until, Timeline::Blocking blocking,
                       CUpti_ActivitySynchronizationType type, uint32_t device, uint32_t stream) {
  const uint64_t start = Now();
  if (blocking == Timeline::Blocking::kYes) SleepUntil(until);
  const uint64_t end = Now();
  if (Observer* observer = CurrentObserver()) {
    observer->OnWork({.start = start,
                      .duration = end - start,
                      .correlation = CurrentCorrelation(),
                      .device = device,
                      .stream = stream,
                      .kind = WorkKind::kSync,
                      .subtype = static_cast<uint8_t>(type)});
  }
  return end >= until ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

}  // namespace

Timeline& TheTimeline() { return Immortal<Timeline>(); }

CUstream Timeline::CreateStream(int priority) {
  const std::lock_guard lock(mutex_);
  const uint32_t device = CurrentDevice();
  while (streams_.contains({device, next_stream_id_})) ++next_stream_id_;
  const uint32_t id = next_stream_id_++;
  return &(streams_[{device, id}] = {device, id, priority});
}

CUstream Timeline::StreamWithId(uint32_t device, uint32_t id) {
  const std::lock_guard lock(mutex_);
  return &streams_.try_emplace({device, id}, CUstream_st{device, id}).first->second;
}

CUstream Timeline::Resolve(CUstream stream) {
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? StreamWithId(CurrentDevice(), kDefaultStreamId) : stream;
}

void Timeline::Submit(CUstream stream, Work work) {
  stream = Resolve(stream);
  if (const std::lock_guard lock(mutex_); stream->capture) {
    stream->capture->nodes.push_back(work);
    return;
  }
  if (work.kind == WorkKind::kKernel && work.duration == 0) work.duration = KernelDuration(work);
  work.correlation = CurrentCorrelation();
  Run(stream, work);
}

void Timeline::Run(CUstream stream, Work work) {
  work.device = stream->device;
  work.stream = stream->id;
  work.start = Now();
  if (work.kind != WorkKind::kSync) {
    const std::lock_guard lock(mutex_);
    work.start = std::max(work.start + kLaunchLatency, stream->busy_until);
    stream->busy_until = work.end();
    LogWork(work);
  }
  if (Observer* observer = CurrentObserver()) observer->OnWork(work);
}

void Timeline::Replay(CUstream stream, const CUgraph_st& graph) {
  uint32_t node = 0;
  for (Work work : graph.nodes) {
    work.graph = graph.id;
    work.graph_node = node++;
    Submit(stream, work);
  }
}

void Timeline::Record(CUevent event, CUstream stream) {
  stream = Resolve(stream);
  const std::lock_guard lock(mutex_);
  *event = {stream->device, std::max(Now(), stream->busy_until),
            stream->capture ? stream->capture->id : 0};
}

void Timeline::MakeWait(CUstream stream, CUevent event) {
  stream = Resolve(stream);
  {
    const std::lock_guard lock(mutex_);
    if (event->capture_id) {
      for (const auto& [key, other] : streams_) {
        if (other.capture && other.capture->id == event->capture_id)
          stream->capture = other.capture;
      }
      return;
    }
    stream->busy_until = std::max(stream->busy_until, event->time);
  }
  WaitAndReport(0, Blocking::kNo, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT,
                stream->device, stream->id);
}

CUresult Timeline::Synchronize(CUstream stream, Blocking blocking) {
  stream = Resolve(stream);
  if (CaptureOf(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return WaitAndReport(BusyUntil(stream), blocking,
                       CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, stream->device,
                       stream->id);
}

CUresult Timeline::Synchronize(CUevent event, Blocking blocking) {
  std::unique_lock lock(mutex_);
  const CUevent_st recorded = *event;
  lock.unlock();
  if (recorded.capture_id) return CUDA_ERROR_CAPTURED_EVENT;
  return WaitAndReport(recorded.time, blocking,
                       CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, recorded.device,
                       kNoStream);
}

void Timeline::SynchronizeDevice() {
  WaitAndReport(DeviceBusyUntil(), Blocking::kYes,
                CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, CurrentDevice(),
                kNoStream);
}

uint64_t Timeline::BusyUntil(CUstream stream) {
  stream = Resolve(stream);
  const std::lock_guard lock(mutex_);
  return stream->busy_until;
}

uint64_t Timeline::DeviceBusyUntil() {
  const std::lock_guard lock(mutex_);
  const uint32_t device = CurrentDevice();
  uint64_t until = 0;
  for (const auto& [key, stream] : streams_) {
    if (stream.device == device) until = std::max(until, stream.busy_until);
  }
  return until;
}

CUresult Timeline::BeginCapture(CUstream stream) {
  stream = Resolve(stream);
  const std::lock_guard lock(mutex_);
  if (stream->id == kDefaultStreamId) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = new CUgraph_st{next_graph_id_++};
  return CUDA_SUCCESS;
}

CUresult Timeline::EndCapture(CUstream stream, CUgraph* graph) {
  *graph = CaptureOf(stream);
  if (!*graph) return CUDA_ERROR_ILLEGAL_STATE;
  const std::lock_guard lock(mutex_);
  for (auto& [key, joined] : streams_) {
    if (joined.capture == *graph) joined.capture = nullptr;
  }
  return CUDA_SUCCESS;
}

CUgraph Timeline::CaptureOf(CUstream stream) {
  stream = Resolve(stream);
  const std::lock_guard lock(mutex_);
  return stream->capture;
}

CUgraphExec Timeline::Instantiate(const CUgraph_st& graph) {
  const std::lock_guard lock(mutex_);
  return new CUgraphExec_st{{next_graph_id_++, graph.nodes}};
}

}  // namespace cuda_stand_in
