torchtrace_add_layer(analysis
  SOURCES call_stack.cc call_sums.cc call_tree.cc capture_costs.cc capture_diff.cc category.cc
          cgroup_path.cc comparability.cc describe.cc dossier.cc excerpt.cc excerpt_choice.cc
          extrapolation.cc figure_change.cc flops.cc gpu_activity.cc gpu_report.cc gpu_sync.cc
          growth.cc holders.cc host_growth.cc host_history.cc launches.cc leaders.cc line_matcher.cc
          line_shares.cc line_times.cc live_tensors.cc machine_parts.cc machine_usage.cc
          memory_nodes.cc memory_report.cc metric.cc moment_sample.cc monitor.cc op_details.cc
          open_ops.cc out_of_memory.cc pinned_memory.cc pool_exhaustion.cc process_clock.cc query.cc
          rank_alignment.cc rank_numbering.cc rank_profiler.cc rank_report.cc rate_tracker.cc
          recent_times.cc regression_gate.cc replay.cc report.cc report_merger.cc row_pairs.cc
          row_table.cc sample_facts.cc scope.cc sliced_times.cc sort_key.cc step.cc step_finder.cc
          step_series.cc straggler.cc tensor_growth.cc tensor_life.cc tensor_replay.cc
          thread_times.cc time_findings.cc time_report.cc timeline.cc tree_diff.cc
  PUBLIC torchtrace_capture absl::function_ref)
