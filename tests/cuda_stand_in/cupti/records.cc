#include "cupti/records.h"

#include <unistd.h>

#include "core/devices.h"
#include "core/support.h"

namespace cuda_stand_in {
namespace {

template <typename Layout>
Layout TimedRecord(const Work& work, CUpti_ActivityKind kind) {
  Layout record{};
  record.kind = kind;
  record.start = work.start;
  record.end = work.end();
  record.contextId = ContextId(work.device);
  record.streamId = work.stream;
  record.correlationId = work.correlation;
  return record;
}

template <typename Layout>
Layout DeviceRecord(const Work& work, CUpti_ActivityKind kind) {
  auto record = TimedRecord<Layout>(work, kind);
  record.deviceId = work.device;
  record.graphId = work.graph;
  record.graphNodeId = uint64_t{work.graph} << 32 | work.graph_node;
  return record;
}

template <typename Layout>
Layout CopyRecord(const Work& work, CUpti_ActivityKind kind) {
  auto record = DeviceRecord<Layout>(work, kind);
  record.copyKind = work.subtype;
  record.srcKind = work.source;
  record.dstKind = work.destination;
  record.bytes = work.bytes;
  return record;
}

KernelRecord RecordOfKernel(const Work& work, CUpti_ActivityKind kind) {
  auto record = DeviceRecord<KernelRecord>(work, kind);
  record.name = work.name;
  record.gridX = work.grid[0];
  record.gridY = work.grid[1];
  record.gridZ = work.grid[2];
  record.blockX = work.block[0];
  record.blockY = work.block[1];
  record.blockZ = work.block[2];
  record.dynamicSharedMemory = work.shared_memory;
  record.registersPerThread = kRegistersPerThread;
  return record;
}

template <typename Layout>
void Settle(Layout& record, uint64_t now, const ClientClock& clock) {
  const bool has_ended = record.end <= now;
  record.start = has_ended ? clock.Convert(record.start) : 0;
  record.end = has_ended ? clock.Convert(record.end) : 0;
}

}  // namespace

size_t RecordBytes(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(Record::kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(Record::copy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(Record::peer_copy);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(Record::set);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return sizeof(Record::sync);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return sizeof(Record::api);
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
      return sizeof(Record::external);
    default:
      return 0;
  }
}

CUpti_ActivityKind ActivityKindOf(const Work& work) {
  if (work.kind == WorkKind::kKernel) return CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  if (work.kind == WorkKind::kSet) return CUPTI_ACTIVITY_KIND_MEMSET;
  if (work.kind == WorkKind::kSync) return CUPTI_ACTIVITY_KIND_SYNCHRONIZATION;
  return work.subtype == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP ? CUPTI_ACTIVITY_KIND_MEMCPY2
                                                         : CUPTI_ACTIVITY_KIND_MEMCPY;
}

Record RecordOfWork(const Work& work, CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return {.copy = CopyRecord<CUpti_ActivityMemcpy6>(work, kind)};
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      auto record = CopyRecord<CUpti_ActivityMemcpyPtoP4>(work, kind);
      record.srcDeviceId = work.device;
      record.srcContextId = ContextId(work.device);
      record.dstDeviceId = work.peer_device;
      record.dstContextId = ContextId(work.peer_device);
      return {.peer_copy = record};
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      auto record = DeviceRecord<CUpti_ActivityMemset4>(work, kind);
      record.bytes = work.bytes;
      record.memoryKind = work.destination;
      return {.set = record};
    }
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: {
      auto record = TimedRecord<CUpti_ActivitySynchronization2>(work, kind);
      record.type = static_cast<CUpti_ActivitySynchronizationType>(work.subtype);
      record.cudaEventId = CUPTI_SYNCHRONIZATION_INVALID_VALUE;
      return {.sync = record};
    }
    default:
      return {.kernel = RecordOfKernel(work, kind)};
  }
}

Record RecordOfCall(const ApiCall& call, CUpti_ActivityKind kind, uint32_t thread) {
  return {.api = {.kind = kind,
                  .cbid = call.id,
                  .start = call.start,
                  .end = Now(),
                  .processId = static_cast<uint32_t>(getpid()),
                  .threadId = thread,
                  .correlationId = call.correlation,
                  .returnValue = static_cast<uint32_t>(call.result)}};
}

void SettleTimes(Record& record, uint64_t now, const ClientClock& clock) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return Settle(record.kernel, now, clock);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return Settle(record.copy, now, clock);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return Settle(record.peer_copy, now, clock);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return Settle(record.set, now, clock);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return Settle(record.sync, now, clock);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return Settle(record.api, now, clock);
    default:
      return;
  }
}

}  // namespace cuda_stand_in
