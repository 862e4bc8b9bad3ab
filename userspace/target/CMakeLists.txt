torchtrace_add_layer(target
  SOURCES invoking_user.cc launched_command.cc load_holder.cc mappings.cc op_names.cc process.cc
  PUBLIC torchtrace_binary)
