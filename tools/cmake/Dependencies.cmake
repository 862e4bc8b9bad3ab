# Finds the libraries that tools/install-deps.sh installs.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)

pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf)
pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

function(torchtrace_find_header_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

torchtrace_find_header_library(beast boost/beast/http.hpp)
torchtrace_find_header_library(cli11 CLI/CLI.hpp)
torchtrace_find_header_library(protozero protozero/pbf_reader.hpp)
torchtrace_find_header_library(rapidjson rapidjson/writer.h)

set(torchtrace_fmt fmt::fmt)
if(TORCHTRACE_STATIC)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticLibraries.cmake)
endif()
