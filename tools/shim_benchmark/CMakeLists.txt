find_package(benchmark QUIET)
file(GLOB real_cupti ${torchtrace_fetched_cuda}/13/nvidia/*/lib/libcupti.so.13)
torchtrace_add_cuda_headers(shim_benchmark_headers ${torchtrace_fetched_cuda}/13)
if(NOT benchmark_FOUND OR NOT real_cupti OR NOT TARGET shim_benchmark_headers)
  return()  # tools/test.sh installs them.
endif()

add_executable(shim_benchmark EXCLUDE_FROM_ALL shim_benchmark.cc)
target_link_libraries(shim_benchmark PRIVATE
  torchtrace_shim shim_benchmark_headers benchmark::benchmark ${CMAKE_DL_LIBS})
target_compile_definitions(shim_benchmark PRIVATE REAL_CUPTI="${real_cupti}")
set_target_properties(shim_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
torchtrace_set_warnings(shim_benchmark)
