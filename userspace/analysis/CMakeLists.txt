torchtrace_add_layer(analysis
  SOURCES call_stack.cc process_clock.cc replay.cc report.cc sort_key.cc
  PUBLIC torchtrace_capture absl::node_hash_map)
