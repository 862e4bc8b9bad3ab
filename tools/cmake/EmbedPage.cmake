# Adds to a target the definitions that userspace/output/html_sources.h declares, from a folder's
# page.html, page.css and JavaScript modules.
#
# A script inside a page can import no file, so the modules are joined into one, without their
# imports and exports. main.js comes last, and only it may use another's names while it loads.
function(torchtrace_embed_page target folder)
  file(GLOB modules CONFIGURE_DEPENDS ${folder}/*.js)
  list(REMOVE_ITEM modules ${folder}/main.js)
  list(APPEND modules ${folder}/main.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    ${modules} ${folder}/page.html ${folder}/page.css)

  file(READ ${folder}/page.html page)
  file(READ ${folder}/page.css style)
  set(script "")
  foreach(module IN LISTS modules)
    file(READ ${module} text)
    string(APPEND script "\n${text}")
  endforeach()
  string(REGEX REPLACE "\nimport [^;]*;" "" script "${script}")
  string(REPLACE "\nexport " "\n" script "${script}")
  string(SHA256 style_hash "${style}")
  string(SHA256 script_hash "${script}")

  set(source ${CMAKE_CURRENT_BINARY_DIR}/html_sources.cc)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "output/html_sources.h"

namespace torchtrace {
const std::string_view kReportPage = R"embedded(@page@)embedded";
const PageSource kReportStyle = {R"embedded(@style@)embedded", "@style_hash@"};
const PageSource kReportScript = {R"embedded(@script@)embedded", "@script_hash@"};
}
]])
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
