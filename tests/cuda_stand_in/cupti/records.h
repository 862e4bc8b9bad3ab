// Activity records, in CUPTI's layouts.
#pragma once

#include <cupti_activity.h>
#include <cupti_version.h>

#include "core/api_call.h"
#include "core/work.h"
#include "cupti/client_clock.h"

namespace cuda_stand_in {

#if CUPTI_API_VERSION >= 130200
using KernelRecord = CUpti_ActivityKernel11;
#else
using KernelRecord = CUpti_ActivityKernel10;
#endif

union Record {
  CUpti_ActivityKind kind;
  KernelRecord kernel;
  CUpti_ActivityMemcpy6 copy;
  CUpti_ActivityMemcpyPtoP4 peer_copy;
  CUpti_ActivityMemset4 set;
  CUpti_ActivitySynchronization2 sync;
  CUpti_ActivityAPI api;
  CUpti_ActivityExternalCorrelation external;
};

// 0 for the kinds that are never made here.
size_t RecordBytes(CUpti_ActivityKind kind);

// A kernel's is CONCURRENT_KERNEL.
CUpti_ActivityKind ActivityKindOf(const Work& work);
Record RecordOfWork(const Work& work, CUpti_ActivityKind kind);
Record RecordOfCall(const ApiCall& call, CUpti_ActivityKind kind, uint32_t thread);

// Puts the record's times on the client's clock, or makes them 0 if it ends after `now`.
void SettleTimes(Record& record, uint64_t now, const ClientClock& clock);

}  // namespace cuda_stand_in
