#include "output/finding_output.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"

namespace torchtrace {

std::string FormatFindings(const std::vector<Finding>& findings, size_t width) {
  std::string text;
  const auto add = [&](const std::string& line) { text += Wrap(ToPrintable(line), width, "    "); };
  for (const Finding& finding : findings) {
    add(fmt::format("Finding ({}, PID {}): {}.", finding.kind, finding.pid, finding.summary));
    if (!finding.location.empty()) add("Line: " + finding.location);
    for (const std::string& evidence : finding.evidence) add("Evidence: " + evidence);
    add("Try: " + finding.advice);
  }
  return text;
}

void WriteFindingMembers(JsonWriter& json, const Finding& finding, FindingSubject subject) {
  json.Member("kind", finding.kind);
  json.Member("pid", finding.pid);
  if (finding.rank) json.Member("rank", *finding.rank);
  if (subject == FindingSubject::kMemory) {
    json.Member("bytes_per_second", static_cast<int64_t>(std::llround(finding.bytes_per_second)));
  } else {
    json.Member("share", finding.share);
  }
  json.Member("location", finding.location);
  json.Member("summary", finding.summary);
  json.Key("evidence").Array([&] {
    for (const std::string& evidence : finding.evidence) json.Value(evidence);
  });
  json.Member("advice", finding.advice);
}

void WriteFindings(JsonWriter& json, const std::vector<Finding>& findings, FindingSubject subject) {
  json.Key("findings").Objects(findings, [&](const Finding& finding) {
    WriteFindingMembers(json, finding, subject);
  });
}

}  // namespace torchtrace
