cmake_minimum_required(VERSION 3.22)
project(torchtrace VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(FATAL_ERROR "torchtrace runs on Linux on x86-64 only. "
                      "This is ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

option(BUILD_TESTING "Build the unit tests" ON)
option(TORCHTRACE_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(tools/cmake/Dependencies.cmake)
include(tools/cmake/Layers.cmake)

add_subdirectory(bpf)
foreach(layer base capture analysis output binary target record cli)
  add_subdirectory(userspace/${layer})
endforeach()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests/injector)
  add_subdirectory(tests/unit)
endif()
