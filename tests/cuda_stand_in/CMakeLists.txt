get_target_property(cuda_folders cupti_headers INTERFACE_INCLUDE_DIRECTORIES)
find_file(cuda_header cuda.h PATHS ${cuda_folders} NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(STRINGS ${cuda_header} is_cuda_13 REGEX "^#define CUDA_VERSION 13")
if(NOT is_cuda_13)
  message(NOTICE "The CUDA stand-in needs CUDA 13's headers, so it will not be built.")
  return()
endif()

# The names of the API's functions by callback id, from CUPTI's own enums.
foreach(domain driver runtime)
  find_file(${domain}_ids cupti_${domain}_cbid.h PATHS ${cuda_folders}
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(STRINGS ${${domain}_ids} entries REGEX "_TRACE_CBID_(__)?cu[A-Za-z0-9_]+ *=")
  list(TRANSFORM entries REPLACE "^.*_TRACE_CBID_([A-Za-z0-9_]+) *= *([0-9]+).*$" "{\\2, \"\\1\"},")
  list(JOIN entries "\n" entries)
  file(CONFIGURE OUTPUT ${domain}_names.inc CONTENT "${entries}\n")
endforeach()

function(torchtrace_add_stand_in target name version exports)
  add_library(${target} SHARED ${ARGN})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${exports})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} BUILD_RPATH_USE_ORIGIN ON LINK_DEPENDS ${exports})
  target_include_directories(${target} PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
  # Tests put entry and exit probes on the exported functions, so each call must be a real one.
  target_compile_options(${target} PRIVATE -O1 -fsemantic-interposition -fno-optimize-sibling-calls)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  target_link_libraries(${target} PRIVATE cupti_headers pthread ${CMAKE_DL_LIBS})
  torchtrace_set_warnings(${target})
endfunction()

torchtrace_add_stand_in(stand_in_cuda cuda 1 libcuda.map
  core/api_call.cc core/api_names.cc core/devices.cc core/initialization.cc core/kernels.cc
  core/memory.cc core/timeline.cc core/work_log.cc
  driver/device_calls.cc driver/launch_calls.cc driver/memory_calls.cc driver/stream_calls.cc
  runtime/device_calls.cc runtime/launch_calls.cc runtime/memory_calls.cc runtime/stream_calls.cc
  controls.cc cublas.cc)

torchtrace_add_stand_in(stand_in_cupti cupti 13 libcupti.map
  cupti/buffers.cc cupti/calls.cc cupti/client_clock.cc cupti/controls.cc cupti/records.cc
  cupti/session.cc)
target_link_libraries(stand_in_cupti PRIVATE stand_in_cuda)

# Most of the time to compile goes to CUDA's headers.
set_target_properties(stand_in_cuda stand_in_cupti PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
