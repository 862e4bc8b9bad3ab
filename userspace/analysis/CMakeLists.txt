torchtrace_add_layer(analysis
  SOURCES call_stack.cc call_tree.cc category.cc describe.cc flops.cc metric.cc process_clock.cc
          query.cc replay.cc report.cc row_table.cc scope.cc sort_key.cc step.cc step_finder.cc
          step_series.cc timeline.cc
  PUBLIC torchtrace_capture absl::function_ref)
