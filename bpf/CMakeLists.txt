# Compiles the probes and embeds them in a skeleton header.
find_program(BPF_CLANG clang REQUIRED)
# Ubuntu's /usr/sbin/bpftool only works for the running kernel; any version serves the build.
file(GLOB ubuntu_tool_folders /usr/lib/linux-tools/*)
find_program(BPFTOOL bpftool HINTS ${ubuntu_tool_folders} PATHS /usr/sbin REQUIRED)

set(include_folders ${PROJECT_SOURCE_DIR} ${bpf_INCLUDE_DIRS}
    /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
list(TRANSFORM include_folders PREPEND -I)
file(GLOB sources CONFIGURE_DEPENDS *.c *.h)

add_custom_command(
  OUTPUT probes.skel.h
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -Wall $<$<BOOL:${TORCHTRACE_WERROR}>:-Werror>
          -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. ${include_folders}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/probes.bpf.c -o probes.bpf.o
  # Linking drops the DWARF data.
  COMMAND ${BPFTOOL} gen object probes.o probes.bpf.o
  COMMAND ${BPFTOOL} gen skeleton probes.o name probes > probes.skel.h
  DEPENDS ${sources}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(torchtrace_skeleton DEPENDS probes.skel.h)

add_library(torchtrace_bpf INTERFACE)
add_dependencies(torchtrace_bpf torchtrace_skeleton)
target_include_directories(torchtrace_bpf INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(torchtrace_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(torchtrace_bpf INTERFACE PkgConfig::bpf)
