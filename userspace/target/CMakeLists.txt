torchtrace_add_layer(target
  SOURCES cgroup.cc invoking_user.cc job_finder.cc launched_command.cc load_holder.cc mappings.cc memory.cc
          module_tree.cc op_names.cc op_signature.cc process.cc python_code.cc python_layout.cc
          python_objects.cc torch_layout.cc
  PUBLIC torchtrace_binary)
