// CUPTI's records do not say which version of their struct they are. The versions of CUDA 12 and 13
// differ only after the fields that the shim reads, so it reads each as the oldest.
#pragma once

#include <cupti.h>

#include <cstddef>

namespace torchtrace::shim {

using KernelRecord = CUpti_ActivityKernel8;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using SetRecord = CUpti_ActivityMemset4;
using SyncRecord = CUpti_ActivitySynchronization;

template <typename R>
constexpr bool kHasKernelLayout = offsetof(R, registersPerThread) == 6 &&
                                  offsetof(R, start) == 16 && offsetof(R, end) == 24 &&
                                  offsetof(R, deviceId) == 40 && offsetof(R, contextId) == 44 &&
                                  offsetof(R, streamId) == 48 && offsetof(R, gridX) == 52 &&
                                  offsetof(R, blockZ) == 72 &&
                                  offsetof(R, staticSharedMemory) == 76 &&
                                  offsetof(R, dynamicSharedMemory) == 80 &&
                                  offsetof(R, correlationId) == 92 && offsetof(R, name) == 104 &&
                                  offsetof(R, graphId) == 156;

template <typename R>
constexpr bool kHasTransferLayout = offsetof(R, bytes) == 8 && offsetof(R, start) == 16 &&
                                    offsetof(R, end) == 24 && offsetof(R, deviceId) == 32 &&
                                    offsetof(R, contextId) == 36 && offsetof(R, streamId) == 40;

template <typename R, size_t kCorrelation, size_t kGraph>
constexpr bool kHasCopyLayout =
    kHasTransferLayout<R>&& offsetof(R, copyKind) == 4 && offsetof(R, srcKind) == 5 &&
    offsetof(R, dstKind) == 6 &&
    offsetof(R, correlationId) == kCorrelation&& offsetof(R, graphId) == kGraph;

template <typename R>
constexpr bool kHasSetLayout = kHasTransferLayout<R>&& offsetof(R, correlationId) == 44 &&
                               offsetof(R, memoryKind) == 50 && offsetof(R, graphId) == 72;

template <typename R>
constexpr bool kHasSyncLayout = offsetof(R, type) == 4 && offsetof(R, start) == 8 &&
                                offsetof(R, end) == 16 && offsetof(R, correlationId) == 24 &&
                                offsetof(R, contextId) == 28 && offsetof(R, streamId) == 32;

static_assert(kHasKernelLayout<KernelRecord> && kHasKernelLayout<CUpti_ActivityKernel9>);
static_assert(kHasCopyLayout<CopyRecord, 44, 72> && kHasCopyLayout<PeerCopyRecord, 60, 80>);
static_assert(kHasSetLayout<SetRecord> && kHasSyncLayout<SyncRecord>);

#if CUPTI_API_VERSION >= 130000
static_assert(kHasKernelLayout<CUpti_ActivityKernel10>);
static_assert(kHasCopyLayout<CUpti_ActivityMemcpy6, 44, 72>);
static_assert(kHasSyncLayout<CUpti_ActivitySynchronization2>);
#endif
#if CUPTI_API_VERSION >= 130200
static_assert(kHasKernelLayout<CUpti_ActivityKernel11>);
#endif
#if CUPTI_API_VERSION >= 130500
static_assert(kHasKernelLayout<CUpti_ActivityKernel12> && kHasKernelLayout<CUpti_ActivityKernel13>);
static_assert(kHasCopyLayout<CUpti_ActivityMemcpy7, 44, 72>);
static_assert(kHasCopyLayout<CUpti_ActivityMemcpyPtoP5, 60, 80>);
static_assert(kHasSetLayout<CUpti_ActivityMemset5>);
#endif

}  // namespace torchtrace::shim
