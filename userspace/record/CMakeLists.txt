torchtrace_add_layer(record
  SOURCES diagnosis.cc event_pump.cc event_translator.cc host_checks.cc job.cc kernel_clock.cc link_closer.cc
          op_sites.cc plan_cache.cc probe_plan.cc probe_programs.cc probed_image.cc recorder.cc
          ring.cc self_test.cc signals.cc
  PUBLIC torchtrace_bpf torchtrace_capture torchtrace_target absl::node_hash_map Threads::Threads)
