// The driver's calls for modules, kernels and graphs.
#include <cuda.h>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/kernels.h"
#include "core/timeline.h"

struct CUmod_st {};

namespace cuda_stand_in {
namespace {

CUmod_st any_module;

CUresult SubmitKernel(CUfunction kernel, std::array<uint32_t, 3> grid,
                      std::array<uint32_t, 3> block, unsigned shared_memory, CUstream stream) {
  if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
  TheTimeline().Submit(stream, {.name = kernel->name,
                                .duration = kernel->duration,
                                .grid = grid,
                                .block = block,
                                .shared_memory = shared_memory,
                                .kind = WorkKind::kKernel});
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return DRIVER_CALL(cuModuleLoad, module, path).Run([&] { *module = &any_module; });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return DRIVER_CALL(cuModuleLoadData, module, image).Run([&] { *module = &any_module; });
}

CUresult cuModuleUnload(CUmodule module) {
  return DRIVER_CALL(cuModuleUnload, module).Run([] {});
}

CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  return DRIVER_CALL(cuModuleGetFunction, kernel, module, name).Run([&] {
    *kernel = KernelNamed(name);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction kernel) {
  return DRIVER_CALL(cuFuncGetAttribute, value, attribute, kernel).Run([&] {
    *value = 0;
    if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) *value = kRegistersPerThread;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
      *value = DeviceProperties().maxThreadsPerBlock;
  });
}

CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
  return DRIVER_CALL(cuFuncSetAttribute, kernel, attribute, value).Run([] {});
}

CUresult cuFuncSetCacheConfig(CUfunction kernel, CUfunc_cache config) {
  return DRIVER_CALL(cuFuncSetCacheConfig, kernel, config).Run([] {});
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned shared_memory, CUstream stream, void** arguments, void** extra) {
  return DRIVER_CALL(cuLaunchKernel, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                     shared_memory, stream, arguments, extra)
      .OfKernel(NameOf(kernel))
      .Run([&] {
        return SubmitKernel(kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                            shared_memory, stream);
      });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                          void** extra) {
  return DRIVER_CALL(cuLaunchKernelEx, config, kernel, arguments, extra)
      .OfKernel(NameOf(kernel))
      .Run([&] {
        return SubmitKernel(kernel, {config->gridDimX, config->gridDimY, config->gridDimZ},
                            {config->blockDimX, config->blockDimY, config->blockDimZ},
                            config->sharedMemBytes, config->hStream);
      });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return DRIVER_CALL(cuGraphInstantiateWithFlags, executable, graph, flags).Run([&] {
    *executable = TheTimeline().Instantiate(*graph);
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return DRIVER_CALL(cuGraphGetNodes, graph, nodes, count).Run([&] {
    *count = graph->nodes.size();
    return nodes ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return DRIVER_CALL(cuGraphLaunch, executable, stream).Run([&] {
    TheTimeline().Replay(stream, *executable);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return DRIVER_CALL(cuGraphDestroy, graph).Run([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return DRIVER_CALL(cuGraphExecDestroy, executable).Run([&] { delete executable; });
}

}  // extern "C"
}  // namespace cuda_stand_in
