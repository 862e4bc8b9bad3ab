torchtrace_add_layer(output
  SOURCES byte_stream.cc change_text.cc chrome_trace.cc diff_json.cc diff_text.cc export_format.cc
          exposition.cc finding_output.cc flame_graph.cc folded.cc gpu_output.cc grid.cc
          host_output.cc html_data.cc html_report.cc json_writer.cc memory_json.cc
          memory_snapshot.cc memory_text.cc metrics.cc pickle_writer.cc pprof.cc rank_output.cc
          report_csv.cc report_json.cc report_table.cc row_grid.cc snapshot_output.cc
          stacked_chart.cc tensor_text.cc tensorboard.cc time_output.cc top_json.cc top_order.cc
          top_rows.cc top_screen.cc top_text.cc
  PUBLIC torchtrace_analysis absl::function_ref
  PRIVATE PkgConfig::zlib protozero rapidjson)

include(${PROJECT_SOURCE_DIR}/tools/cmake/EmbedPage.cmake)
torchtrace_embed_page(torchtrace_output ${CMAKE_CURRENT_SOURCE_DIR}/html)
