# The shim is loaded into other people's processes and containers, so it needs only an old glibc.
# Optimizing removes the last references to libstdc++, from std::string_view.
set(freestanding -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)

add_library(torchtrace_shim OBJECT
  activities.cc api_calls.cc batch_writer.cc buffer_pool.cc collector.cc cupti_library.cc
  decoder.cc entry_points.cc markers.cc)
target_include_directories(torchtrace_shim PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(torchtrace_shim PRIVATE cupti_headers)
target_compile_options(torchtrace_shim PRIVATE ${freestanding})
set_target_properties(torchtrace_shim PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
torchtrace_set_warnings(torchtrace_shim)

# glibc 2.34 moved these functions into libc.so.6, under new versions. Naming the old versions is
# not enough, as glibc before 2.30 insists on finding each in the file that it was linked against.
# So the shim is linked against import libraries that stand for the old files, which every glibc has.
function(torchtrace_add_import_library name version)
  list(TRANSFORM ARGN REPLACE "(.+)" "void \\1(void) {}" OUTPUT_VARIABLE definitions)
  list(JOIN definitions "\n" source)
  file(CONFIGURE OUTPUT import_${name}.c CONTENT "${source}\n")
  add_library(torchtrace_import_${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/import_${name}.c)
  set_target_properties(torchtrace_import_${name} PROPERTIES NO_SONAME ON UNITY_BUILD OFF)
  target_link_options(torchtrace_import_${name} PRIVATE LINKER:-soname,lib${name}.so.${version})
endfunction()
torchtrace_add_import_library(dl 2 dlinfo dlopen dlsym)
torchtrace_add_import_library(pthread 0 pthread_create pthread_detach)

add_library(torchtrace_cupti MODULE $<TARGET_OBJECTS:torchtrace_shim>)
target_link_libraries(torchtrace_cupti PRIVATE torchtrace_import_dl torchtrace_import_pthread c)
target_link_options(torchtrace_cupti PRIVATE
  -nodefaultlibs -fno-sanitize=all LINKER:-Bsymbolic,-z,defs,-z,nodelete,-z,now
  LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(torchtrace_cupti PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} SKIP_BUILD_RPATH ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS torchtrace_cupti LIBRARY DESTINATION lib/torchtrace)
