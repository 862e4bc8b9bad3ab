// The runtime's calls for streams, events and capture.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "core/api_call.h"

namespace cuda_stand_in {
extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return RUNTIME_CALL(cudaStreamCreate_v3020, stream).Run([&] {
    return cuStreamCreateWithPriority(stream, 0, 0);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return RUNTIME_CALL(cudaStreamCreateWithFlags_v5000, stream, flags).Run([&] {
    return cuStreamCreateWithPriority(stream, flags, 0);
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return RUNTIME_CALL(cudaStreamCreateWithPriority_v5050, stream, flags, priority).Run([&] {
    return cuStreamCreateWithPriority(stream, flags, priority);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return RUNTIME_CALL(cudaStreamDestroy_v5050, stream).Run([&] {
    return cuStreamDestroy_v2(stream);
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return RUNTIME_CALL(cudaStreamGetPriority_v5050, stream, priority).Run([&] {
    return cuStreamGetPriority(stream, priority);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return RUNTIME_CALL(cudaStreamQuery_v3020, stream).Run([&] { return cuStreamQuery(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return RUNTIME_CALL(cudaStreamSynchronize_v3020, stream).Run([&] {
    return cuStreamSynchronize(stream);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return RUNTIME_CALL(cudaStreamWaitEvent_v3020, stream, event, flags).Run([&] {
    return cuStreamWaitEvent(stream, event, flags);
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return RUNTIME_CALL(cudaEventCreate_v3020, event).Run([&] { return cuEventCreate(event, 0); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return RUNTIME_CALL(cudaEventCreateWithFlags_v3020, event, flags).Run([&] {
    return cuEventCreate(event, flags);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return RUNTIME_CALL(cudaEventDestroy_v3020, event).Run([&] { return cuEventDestroy_v2(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return RUNTIME_CALL(cudaEventRecord_v3020, event, stream).Run([&] {
    return cuEventRecord(event, stream);
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return RUNTIME_CALL(cudaEventRecordWithFlags_v11010, event, stream, flags).Run([&] {
    return cuEventRecord(event, stream);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return RUNTIME_CALL(cudaEventQuery_v3020, event).Run([&] { return cuEventQuery(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return RUNTIME_CALL(cudaEventSynchronize_v3020, event).Run([&] {
    return cuEventSynchronize(event);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return RUNTIME_CALL(cudaEventElapsedTime_v12080, milliseconds, start, end).Run([&] {
    return cuEventElapsedTime_v2(milliseconds, start, end);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return RUNTIME_CALL(cudaStreamBeginCapture_v10000, stream, mode).Run([&] {
    return cuStreamBeginCapture_v2(stream, static_cast<CUstreamCaptureMode>(mode));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return RUNTIME_CALL(cudaStreamEndCapture_v10000, stream, graph).Run([&] {
    return cuStreamEndCapture(stream, graph);
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return RUNTIME_CALL(cudaStreamIsCapturing_v10000, stream, status).Run([&] {
    return cuStreamIsCapturing(stream, reinterpret_cast<CUstreamCaptureStatus*>(status));
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  return RUNTIME_CALL(cudaStreamGetCaptureInfo_v12030, stream, status, id, graph, dependencies,
                      edges, dependency_count)
      .Run([&] {
        return cuStreamGetCaptureInfo_v3(stream, reinterpret_cast<CUstreamCaptureStatus*>(status),
                                         reinterpret_cast<cuuint64_t*>(id), graph, dependencies,
                                         reinterpret_cast<const CUgraphEdgeData**>(edges),
                                         dependency_count);
      });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return RUNTIME_CALL(cudaThreadExchangeStreamCaptureMode_v10010, mode).Run([&] {
    return cuThreadExchangeStreamCaptureMode(reinterpret_cast<CUstreamCaptureMode*>(mode));
  });
}

}  // extern "C"
}  // namespace cuda_stand_in
