torchtrace_add_layer(output
  SOURCES grid.cc json_writer.cc report_json.cc report_table.cc row_grid.cc
  PUBLIC torchtrace_analysis absl::function_ref
  PRIVATE rapidjson)
