torchtrace_add_layer(record
  SOURCES array_probes.cc attacher.cc beat_finder.cc beat_probe.cc call_decoder.cc diagnosis.cc
          event_owner.cc event_pump.cc event_translator.cc governor.cc gpu_probes.cc gpu_sites.cc
          heap_ledger.cc heap_sites.cc host_checks.cc host_translator.cc inspector.cc job.cc
          job_demand.cc kernel_clock.cc link_closer.cc module_namer.cc multi_route.cc
          native_frames.cc op_picker.cc op_sites.cc open_calls.cc pacer.cc perf_event.cc
          plan_cache.cc pool_setting.cc privileges.cc probe_plan.cc probe_programs.cc
          probed_image.cc process_translator.cc python_stacks.cc recorder.cc resident_ledger.cc
          ring.cc sample_translator.cc sampler.cc self_test.cc shim_file.cc shim_translator.cc
          signals.cc sleepers.cc storage_ledger.cc tracefs.cc tracefs_event.cc tracefs_route.cc
          window_aim.cc windows.cc
  PUBLIC torchtrace_bpf torchtrace_capture torchtrace_target Threads::Threads)
