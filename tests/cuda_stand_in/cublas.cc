// cuBLAS and cuBLASLt. The real ones have a runtime of their own, so they launch through the
// driver. Their headers are not among those fetched: each function declares its parameters only as
// far as the last that it uses, which the calling convention allows.
#include <cuda.h>

#include <cstdint>

#include "core/kernels.h"

namespace cuda_stand_in {
namespace {

using BlasStatus = int;
constexpr BlasStatus kBlasSuccess = 0;
constexpr BlasStatus kBlasExecutionFailed = 13;

struct BlasHandle {
  CUstream stream;
  int math_mode;
  int pointer_mode;
};

struct MatrixLayout {
  uint64_t rows;
  uint64_t columns;
};

struct BlasHeuristic {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  BlasStatus status;
  float waves;
  int reserved[4];
};

BlasStatus LaunchTiles(const char* name, uint64_t rows, uint64_t columns, CUstream stream) {
  const auto tiles = [](uint64_t size) { return static_cast<unsigned>((size + 63) / 64); };
  const CUresult result = cuLaunchKernel(KernelNamed(name), tiles(rows), tiles(columns), 1, 128, 1,
                                         1, 0, stream, nullptr, nullptr);
  return result == CUDA_SUCCESS ? kBlasSuccess : kBlasExecutionFailed;
}

// For descriptions whose contents do not matter here.
BlasStatus CreateOpaque(void** description) {
  static char anything;
  *description = &anything;
  return kBlasSuccess;
}

}  // namespace

#define BLAS_IGNORED(function) \
  BlasStatus function() { return kBlasSuccess; }
#define BLAS_GEMM(function, kernel)                                          \
  BlasStatus function(BlasHandle* handle, int, int, int rows, int columns) { \
    return LaunchTiles(kernel, rows, columns, handle->stream);               \
  }
#define BLAS_GEMV(function, kernel)                        \
  BlasStatus function(BlasHandle* handle, int, int rows) { \
    return LaunchTiles(kernel, rows, 1, handle->stream);   \
  }
#define BLAS_DOT(function, kernel) \
  BlasStatus function(BlasHandle* handle) { return LaunchTiles(kernel, 1, 1, handle->stream); }

extern "C" {

BlasStatus cublasCreate_v2(BlasHandle** handle) {
  *handle = new BlasHandle{};
  return kBlasSuccess;
}

BlasStatus cublasDestroy_v2(BlasHandle* handle) {
  delete handle;
  return kBlasSuccess;
}

BlasStatus cublasSetStream_v2(BlasHandle* handle, CUstream stream) {
  handle->stream = stream;
  return kBlasSuccess;
}

BlasStatus cublasSetMathMode(BlasHandle* handle, int mode) {
  handle->math_mode = mode;
  return kBlasSuccess;
}

BlasStatus cublasGetMathMode(BlasHandle* handle, int* mode) {
  *mode = handle->math_mode;
  return kBlasSuccess;
}

BlasStatus cublasSetPointerMode_v2(BlasHandle* handle, int mode) {
  handle->pointer_mode = mode;
  return kBlasSuccess;
}

BlasStatus cublasGetPointerMode_v2(BlasHandle* handle, int* mode) {
  *mode = handle->pointer_mode;
  return kBlasSuccess;
}

BLAS_IGNORED(cublasSetWorkspace_v2)
BLAS_IGNORED(cublasSetSmCountTarget)

BLAS_GEMM(cublasSgemm_v2, "stand_in_sgemm")
BLAS_GEMM(cublasDgemm_v2, "stand_in_dgemm")
BLAS_GEMM(cublasSgemmEx, "stand_in_sgemm")
BLAS_GEMM(cublasGemmEx, "stand_in_gemm")
BLAS_GEMM(cublasSgemmStridedBatched, "stand_in_sgemm_batched")
BLAS_GEMM(cublasDgemmStridedBatched, "stand_in_dgemm_batched")
BLAS_GEMM(cublasGemmStridedBatchedEx, "stand_in_gemm_batched")
BLAS_GEMV(cublasSgemv_v2, "stand_in_sgemv")
BLAS_GEMV(cublasDgemv_v2, "stand_in_dgemv")
BLAS_DOT(cublasSdot_v2, "stand_in_sdot")
BLAS_DOT(cublasDdot_v2, "stand_in_ddot")
BLAS_DOT(cublasDotEx, "stand_in_dot")

BlasStatus cublasLtMatmulDescCreate(void** description) { return CreateOpaque(description); }
BlasStatus cublasLtMatmulPreferenceCreate(void** preference) { return CreateOpaque(preference); }
BLAS_IGNORED(cublasLtMatmulDescSetAttribute)
BLAS_IGNORED(cublasLtMatmulDescDestroy)
BLAS_IGNORED(cublasLtMatmulPreferenceSetAttribute)
BLAS_IGNORED(cublasLtMatmulPreferenceDestroy)
BLAS_IGNORED(cublasLtMatrixLayoutSetAttribute)

BlasStatus cublasLtMatrixLayoutCreate(MatrixLayout** layout, int, uint64_t rows, uint64_t columns) {
  *layout = new MatrixLayout{rows, columns};
  return kBlasSuccess;
}

BlasStatus cublasLtMatrixLayoutDestroy(MatrixLayout* layout) {
  delete layout;
  return kBlasSuccess;
}

BlasStatus cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int,
                                          BlasHeuristic* results, int* count) {
  *results = {};
  *count = 1;
  return kBlasSuccess;
}

BlasStatus cublasLtMatmul(void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                          void*, MatrixLayout* output, void*, void*, size_t, CUstream stream) {
  return LaunchTiles("stand_in_lt_matmul", output->rows, output->columns, stream);
}

}  // extern "C"
}  // namespace cuda_stand_in
