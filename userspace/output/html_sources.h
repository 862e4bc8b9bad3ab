// The files of html/, which tools/cmake/EmbedPage.cmake puts in the program.
#pragma once

#include <string_view>

namespace torchtrace {

struct PageSource {
  std::string_view text;
  std::string_view sha256;  // In hexadecimal.
};

extern const std::string_view kReportPage;
extern const PageSource kReportStyle;
extern const PageSource kReportScript;

}  // namespace torchtrace
