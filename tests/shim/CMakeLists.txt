find_package(GTest REQUIRED)
include(GoogleTest)

function(add_shim_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 tests "" "PREFIX" "SOURCES;LIBRARIES")
  add_executable(${name} ${tests_SOURCES})
  target_link_libraries(${name} PRIVATE ${tests_LIBRARIES} GTest::gmock_main ${CMAKE_DL_LIBS})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  torchtrace_set_warnings(${name})
  gtest_discover_tests(${name} TEST_PREFIX ${tests_PREFIX}. PROPERTIES TIMEOUT 60)
endfunction()

# In place of tests that cannot be built, so that they are not skipped unseen.
function(add_failing_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo '${reason}'; false")
endfunction()

# add_version_only_library(FILE SONAME [DEFINITION...])
function(add_version_only_library file soname)
  set(target version_only_${file})
  add_library(${target} MODULE version_only.c)
  target_compile_definitions(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:-soname,${soname})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY fakes UNITY_BUILD OFF)
  add_dependencies(shim_tests ${target})
endfunction()

add_shim_tests(shim_tests PREFIX Shim LIBRARIES cupti_headers SOURCES
  buffer_pool_test.cc library_test.cc loading_test.cc wire_test.cc
  ${PROJECT_SOURCE_DIR}/cupti_shim/buffer_pool.cc)
add_dependencies(shim_tests torchtrace_cupti)
target_compile_definitions(shim_tests PRIVATE
  SHIM="$<TARGET_FILE:torchtrace_cupti>" FAKES="${CMAKE_CURRENT_BINARY_DIR}/fakes")
add_version_only_library(driver11.so libcuda.so.1 VERSION_FUNCTION=cuDriverGetVersion VERSION=11080)
add_version_only_library(driver12.so libcuda.so.1 VERSION_FUNCTION=cuDriverGetVersion VERSION=12060)
add_version_only_library(libcupti.so.11.7 libcupti.so.11.7 VERSION_FUNCTION=cuptiGetVersion VERSION=17)
add_version_only_library(libcupti.so.12 libcupti.so.12 VERSION_FUNCTION=cuptiGetVersion VERSION=24)
add_version_only_library(libcudart.so.12 libcudart.so.12)

if(TARGET stand_in_cupti)
  target_sources(shim_tests PRIVATE lifecycle_test.cc)
  target_compile_definitions(shim_tests PRIVATE STAND_IN_CUPTI="$<TARGET_FILE:stand_in_cupti>")
  add_dependencies(shim_tests stand_in_cupti)
else()
  add_failing_test(Shim.HasStandIn "These tests need the stand-in: set TORCHTRACE_CUDA_ROOT to CUDA 13.")
endif()

# The shim as it is built, against NVIDIA's library and headers of each version.
foreach(version 12 13)
  set(root ${torchtrace_fetched_cuda}/${version})
  file(GLOB library ${root}/nvidia/*/lib/libcupti.so.${version})
  torchtrace_add_cuda_headers(cupti${version}_headers ${root})
  if(NOT library OR NOT TARGET cupti${version}_headers)
    add_failing_test(Cupti${version}.IsFetched "tools/test.sh fetches CUPTI for these tests.")
    continue()
  endif()
  add_shim_tests(cupti${version}_tests PREFIX Cupti${version}
    SOURCES api_calls_test.cc decoder_test.cc LIBRARIES torchtrace_shim cupti${version}_headers)
  target_compile_definitions(cupti${version}_tests PRIVATE REAL_CUPTI="${library}")
  set_target_properties(cupti${version}_tests PROPERTIES ENABLE_EXPORTS ON)
endforeach()
