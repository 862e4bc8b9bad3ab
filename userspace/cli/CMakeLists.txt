torchtrace_add_layer(cli
  SOURCES agent_routes.cc agent_session.cc arguments.cc capture_file.cc console.cc diff_command.cc
          doctor_command.cc export_command.cc export_target.cc flight_recorder.cc http_server.cc
          job_captures.cc memory_command.cc output_file.cc output_folder.cc rank_export.cc
          record_command.cc recording_session.cc report_command.cc serve_command.cc
          snapshot_command.cc terminal.cc top_command.cc
  PUBLIC torchtrace_output torchtrace_record
  PRIVATE beast cli11)

add_executable(torchtrace main.cc)
target_link_libraries(torchtrace PRIVATE torchtrace_cli)
target_link_options(torchtrace PRIVATE ${torchtrace_program_link_options} LINKER:-z,relro,-z,now)
torchtrace_set_warnings(torchtrace)
set_target_properties(torchtrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS torchtrace)
