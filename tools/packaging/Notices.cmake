# Installs the licences of what is linked in, from the Debian packages that it came from.
set(linked_files
  ${cli11_INCLUDE_DIR}/CLI/CLI.hpp ${protozero_INCLUDE_DIR}/protozero/pbf_reader.hpp
  ${rapidjson_INCLUDE_DIR}/rapidjson/writer.h ${fmt_DIR}/fmt-config.cmake
  ${absl_DIR}/abslConfig.cmake ${beast_INCLUDE_DIR}/boost/beast/http.hpp)
if(TORCHTRACE_STATIC)
  torchtrace_find_archives(archives bpf bz2 capstone dw elf lzma utf8proc z zstd)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND linked_files ${archives} ${runtime})
endif()

set(notices ${CMAKE_CURRENT_BINARY_DIR}/third-party)
add_custom_command(OUTPUT ${notices}/README
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/collect-notices.sh ${notices} ${linked_files}
  DEPENDS collect-notices.sh notices.txt ${linked_files} VERBATIM)
add_custom_target(torchtrace_notices ALL DEPENDS ${notices}/README)
install(DIRECTORY ${notices} TYPE DOC)
