// The runtime's calls for kernels and graphs, with those that nvcc's generated code makes.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <vector>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/kernels.h"

namespace cuda_stand_in {
namespace {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_memory;
  cudaStream_t stream;
};

// What is between <<< and >>>. A kernel's arguments may themselves launch kernels.
thread_local std::vector<LaunchShape> pushed_shapes;

int LaunchThroughDriver(CUfunction kernel, const LaunchShape& shape, void** arguments) {
  if (!kernel) return cudaErrorInvalidDeviceFunction;
  return cuLaunchKernel(kernel, shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x,
                        shape.block.y, shape.block.z, static_cast<unsigned>(shape.shared_memory),
                        shape.stream, arguments, nullptr);
}

int BlocksPerMultiprocessor(int threads) {
  const cudaDeviceProp& device = DeviceProperties();
  return std::min(device.maxThreadsPerMultiProcessor / std::max(threads, 1),
                  device.maxBlocksPerMultiProcessor);
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* any_binary;
  return &any_binary;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*,
                            dim3*, dim3*, int*) {
  RegisterKernel(stub, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_memory,
                                     cudaStream_t stream) {
  pushed_shapes.push_back({grid, block, shared_memory, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_memory,
                                       cudaStream_t* stream) {
  if (pushed_shapes.empty()) return cudaErrorMissingConfiguration;
  const LaunchShape shape = pushed_shapes.back();
  pushed_shapes.pop_back();
  *grid = shape.grid;
  *block = shape.block;
  *shared_memory = shape.shared_memory;
  *stream = shape.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(CUfunction* kernel, const void* stub) {
  *kernel = KernelOfStub(stub);
  return *kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

// It does not pass through cudaLaunchKernel, but takes that callback id, which Kineto looks for.
cudaError_t __cudaLaunchKernel(CUfunction kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_memory, cudaStream_t stream) {
  return RUNTIME_CALL(cudaLaunchKernel_v7000, kernel, grid, block, arguments, shared_memory, stream)
      .OfKernel(NameOf(kernel))
      .Run([&] {
        return LaunchThroughDriver(kernel, {grid, block, shared_memory, stream}, arguments);
      });
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_memory, cudaStream_t stream) {
  CUfunction kernel = KernelOfStub(stub);
  return RUNTIME_CALL(cudaLaunchKernel_v7000, stub, grid, block, arguments, shared_memory, stream)
      .OfKernel(NameOf(kernel))
      .Run([&] {
        return LaunchThroughDriver(kernel, {grid, block, shared_memory, stream}, arguments);
      });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                void** arguments) {
  CUfunction kernel = KernelOfStub(stub);
  return RUNTIME_CALL(cudaLaunchKernelExC_v11060, config, stub, arguments)
      .OfKernel(NameOf(kernel))
      .Run([&] {
        const dim3 grid = config->gridDim;
        const dim3 block = config->blockDim;
        const auto shared_memory = static_cast<unsigned>(config->dynamicSmemBytes);
        const CUlaunchConfig for_driver{grid.x,  grid.y,  grid.z,        block.x,
                                        block.y, block.z, shared_memory, config->stream};
        return cuLaunchKernelEx(&for_driver, kernel, arguments, nullptr);
      });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return RUNTIME_CALL(cudaFuncGetAttributes_v3020, attributes, stub).Run([&] {
    const cudaDeviceProp& device = DeviceProperties();
    *attributes = {.maxThreadsPerBlock = device.maxThreadsPerBlock,
                   .numRegs = kRegistersPerThread,
                   .ptxVersion = device.major * 10,
                   .binaryVersion = device.major * 10,
                   .maxDynamicSharedSizeBytes = static_cast<int>(device.sharedMemPerBlock)};
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return RUNTIME_CALL(cudaFuncSetAttribute_v9000, stub, attribute, value).Run([] {});
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub,
                                                          int threads, size_t shared_memory) {
  return RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor_v6050, blocks, stub, threads,
                      shared_memory)
      .Run([&] { *blocks = BlocksPerMultiprocessor(threads); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub,
                                                                   int threads,
                                                                   size_t shared_memory,
                                                                   unsigned flags) {
  return RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000, blocks, stub,
                      threads, shared_memory, flags)
      .Run([&] { *blocks = BlocksPerMultiprocessor(threads); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return RUNTIME_CALL(cudaGraphInstantiate_v12000, executable, graph, flags).Run([&] {
    return cuGraphInstantiateWithFlags(executable, graph, flags);
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return RUNTIME_CALL(cudaGraphInstantiateWithFlags_v11040, executable, graph, flags).Run([&] {
    return cuGraphInstantiateWithFlags(executable, graph, flags);
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return RUNTIME_CALL(cudaGraphGetNodes_v10000, graph, nodes, count).Run([&] {
    return cuGraphGetNodes(graph, nodes, count);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return RUNTIME_CALL(cudaGraphLaunch_v10000, executable, stream).Run([&] {
    return cuGraphLaunch(executable, stream);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return RUNTIME_CALL(cudaGraphDestroy_v10000, graph).Run([&] { return cuGraphDestroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return RUNTIME_CALL(cudaGraphExecDestroy_v10000, executable).Run([&] {
    return cuGraphExecDestroy(executable);
  });
}

}  // extern "C"
}  // namespace cuda_stand_in
