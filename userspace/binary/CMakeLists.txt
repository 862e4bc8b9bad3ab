torchtrace_add_layer(binary
  SOURCES elf_file.cc flow_graph.cc probe_sites.cc symbol_index.cc x86_64.cc x86_64_context.cc
  PUBLIC torchtrace_base absl::function_ref absl::inlined_vector
  PRIVATE PkgConfig::capstone PkgConfig::elf)
