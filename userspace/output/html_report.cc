#include "output/html_report.h"

#include <fmt/format.h>

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "analysis/dossier.h"
#include "output/html_data.h"
#include "output/html_sources.h"

namespace torchtrace {
namespace {

// The page's policy allows its own style and script by their hashes, and nothing else.
std::string PolicySourceOf(const PageSource& source) {
  return "sha256-" + absl::Base64Escape(absl::HexStringToBytes(std::string(source.sha256)));
}

std::string ScriptElement(std::string_view attributes, std::string_view text) {
  return fmt::format("<script {}>{}</script>", attributes, text);
}

}  // namespace

absl::Status WriteHtmlReport(const Survey& survey, CaptureSource source, Metric metric,
                             ByteStream& out) {
  TT_ASSIGN_OR_RETURN(const Dossier dossier, BuildDossier(survey, source));
  // With no '<' in it, no name can end the element.
  const std::string data = absl::StrReplaceAll(FormatPageData(dossier, metric), {{"<", "\\u003c"}});
  out.Write(absl::StrReplaceAll(
      std::string(kReportPage),
      {{"STYLE_HASH", PolicySourceOf(kReportStyle)},
       {"SCRIPT_HASH", PolicySourceOf(kReportScript)},
       {"<!-- style -->", fmt::format("<style>{}</style>", kReportStyle.text)},
       {"<!-- data -->", ScriptElement(R"(type="application/json" id="data")", data)},
       {"<!-- script -->", ScriptElement(R"(type="module")", kReportScript.text)}}));
  return absl::OkStatus();
}

}  // namespace torchtrace
