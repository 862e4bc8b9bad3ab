// The driver's calls for streams, events and capture.
#include <cuda.h>

#include <utility>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/support.h"
#include "core/timeline.h"

namespace cuda_stand_in {
namespace {

CUstreamCaptureStatus CaptureStatus(CUgraph capture) {
  return capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return DRIVER_CALL(cuStreamCreateWithPriority, stream, flags, priority).Run([&] {
    *stream = TheTimeline().CreateStream(priority);
  });
}

// The stream stays, since a device synchronization must still wait for its work.
CUresult cuStreamDestroy_v2(CUstream stream) {
  return DRIVER_CALL(cuStreamDestroy_v2, stream).Run([] {});
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return DRIVER_CALL(cuStreamGetPriority, stream, priority).Run([&] {
    *priority = TheTimeline().Resolve(stream)->priority;
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return DRIVER_CALL(cuStreamQuery, stream).Run([&] {
    return TheTimeline().Synchronize(stream, Timeline::Blocking::kNo);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return DRIVER_CALL(cuStreamSynchronize, stream).Run([&] {
    return TheTimeline().Synchronize(stream, Timeline::Blocking::kYes);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return DRIVER_CALL(cuStreamWaitEvent, stream, event, flags).Run([&] {
    TheTimeline().MakeWait(stream, event);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return DRIVER_CALL(cuEventCreate, event, flags).Run([&] {
    *event = new CUevent_st{static_cast<uint32_t>(CurrentDevice())};
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return DRIVER_CALL(cuEventDestroy_v2, event).Run([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return DRIVER_CALL(cuEventRecord, event, stream).Run([&] {
    TheTimeline().Record(event, stream);
  });
}

CUresult cuEventQuery(CUevent event) {
  return DRIVER_CALL(cuEventQuery, event).Run([&] {
    return TheTimeline().Synchronize(event, Timeline::Blocking::kNo);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return DRIVER_CALL(cuEventSynchronize, event).Run([&] {
    return TheTimeline().Synchronize(event, Timeline::Blocking::kYes);
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return DRIVER_CALL(cuEventElapsedTime_v2, milliseconds, start, end).Run([&] {
    if (start->time == 0 || end->time == 0) return CUDA_ERROR_INVALID_HANDLE;
    if (start->time > Now() || end->time > Now()) return CUDA_ERROR_NOT_READY;
    *milliseconds = static_cast<float>(static_cast<int64_t>(end->time - start->time)) / 1e6F;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return DRIVER_CALL(cuStreamBeginCapture_v2, stream, mode).Run([&] {
    return TheTimeline().BeginCapture(stream);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return DRIVER_CALL(cuStreamEndCapture, stream, graph).Run([&] {
    return TheTimeline().EndCapture(stream, graph);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return DRIVER_CALL(cuStreamIsCapturing, stream, status).Run([&] {
    *status = CaptureStatus(TheTimeline().CaptureOf(stream));
  });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** dependencies,
                                   const CUgraphEdgeData** edges, size_t* dependency_count) {
  return DRIVER_CALL(cuStreamGetCaptureInfo_v3, stream, status, id, graph, dependencies, edges,
                     dependency_count)
      .Run([&] {
        CUgraph capture = TheTimeline().CaptureOf(stream);
        *status = CaptureStatus(capture);
        if (id && capture) *id = capture->id;
        if (graph) *graph = capture;
        if (dependency_count) *dependency_count = 0;
      });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return DRIVER_CALL(cuThreadExchangeStreamCaptureMode, mode).Run([&] {
    std::swap(*mode, current);
  });
}

}  // extern "C"
}  // namespace cuda_stand_in
