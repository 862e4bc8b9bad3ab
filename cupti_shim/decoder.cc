#include "cupti_shim/decoder.h"

#include "cupti_shim/batch_writer.h"
#include "cupti_shim/record_layouts.h"

namespace torchtrace::shim {
namespace {

template <typename Record>
wire::Work CommonFields(wire::WorkKind kind, const Record& record) {
  // A forced flush hands over work that has started and not ended.
  const bool timed = record.start != 0 && record.end >= record.start;
  wire::Work work = {.header = {wire::EntryType::kWork, sizeof(wire::Work)},
                     .start = timed ? record.start : 0,
                     .end = timed ? record.end : 0,
                     .correlation = record.correlationId,
                     .context = record.contextId,
                     .stream = record.streamId,
                     .kind = kind};
  if constexpr (requires { record.deviceId; }) {
    work.device = record.deviceId;
    work.graph = record.graphId;
  }
  return work;
}

wire::Work DecodeKernel(const KernelRecord& record, BatchWriter& writer) {
  wire::Work work = CommonFields(wire::WorkKind::kKernel, record);
  work.name = writer.AddName(record.name);
  work.grid[0] = record.gridX;
  work.grid[1] = record.gridY;
  work.grid[2] = record.gridZ;
  work.block[0] = record.blockX;
  work.block[1] = record.blockY;
  work.block[2] = record.blockZ;
  work.shared_memory = record.staticSharedMemory + record.dynamicSharedMemory;
  work.registers = record.registersPerThread;
  return work;
}

template <typename Record>
wire::Work DecodeCopy(const Record& record) {
  wire::Work work = CommonFields(wire::WorkKind::kCopy, record);
  work.bytes = record.bytes;
  work.subtype = record.copyKind;
  work.source = record.srcKind;
  work.destination = record.dstKind;
  return work;
}

wire::Work DecodeSet(const SetRecord& record) {
  wire::Work work = CommonFields(wire::WorkKind::kSet, record);
  work.bytes = record.bytes;
  work.destination = static_cast<uint8_t>(record.memoryKind);
  return work;
}

wire::Work DecodeSync(const SyncRecord& record) {
  wire::Work work = CommonFields(wire::WorkKind::kSync, record);
  work.subtype = static_cast<uint8_t>(record.type);
  return work;
}

void Decode(const CUpti_Activity* record, BatchWriter& writer) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return writer.AddWork(DecodeKernel(*reinterpret_cast<const KernelRecord*>(record), writer));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return writer.AddWork(DecodeCopy(*reinterpret_cast<const CopyRecord*>(record)));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return writer.AddWork(DecodeCopy(*reinterpret_cast<const PeerCopyRecord*>(record)));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return writer.AddWork(DecodeSet(*reinterpret_cast<const SetRecord*>(record)));
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return writer.AddWork(DecodeSync(*reinterpret_cast<const SyncRecord*>(record)));
    default:  // Another client enabled it.
      return;
  }
}

}  // namespace

bool DeliverRecords(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes) {
  if (valid_bytes == 0) return true;
  BatchWriter writer;
  for (CUpti_Activity* record = nullptr;;) {
    const CUptiResult result = cupti.next_record(buffer, valid_bytes, &record);
    if (result != CUPTI_SUCCESS) return result == CUPTI_ERROR_MAX_LIMIT_REACHED;
    Decode(record, writer);
  }
}

}  // namespace torchtrace::shim
