torchtrace_add_layer(target
  SOURCES address_space.cc borrowed_thread.cc breakdown.cc census.cc cgroup.cc cgroup_tree.cc
          cpp_classes.cc cpu_use.cc glibc_heap.cc glibc_runtime.cc heap_scan.cc injector.cc
          invoking_user.cc job_finder.cc known_symbols.cc launched_command.cc library_loader.cc
          load_holder.cc machine_reader.cc mappings.cc memory.cc memory_limit.cc model_members.cc
          module_tree.cc object_finder.cc op_names.cc op_signature.cc page_map.cc page_tally.cc
          process.cc process_layout.cc process_survey.cc python_classes.cc python_code.cc
          python_layout.cc python_objects.cc python_runtime.cc rank_variables.cc resident_reader.cc
          safe_point.cc seccomp_filter.cc shared_code.cc surroundings.cc tensor_objects.cc
          tensor_roles.cc thread_stacks.cc torch_layout.cc traced_thread.cc unwinder.cc
  PUBLIC torchtrace_analysis torchtrace_binary
  PRIVATE PkgConfig::dw)
