// Findings, as every command shows them.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "output/json_writer.h"

namespace torchtrace {

std::string FormatFindings(const std::vector<Finding>& findings, size_t width);

enum class FindingSubject { kMemory, kTime };

void WriteFindingMembers(JsonWriter& json, const Finding& finding, FindingSubject subject);
// The member "findings".
void WriteFindings(JsonWriter& json, const std::vector<Finding>& findings, FindingSubject subject);

}  // namespace torchtrace
