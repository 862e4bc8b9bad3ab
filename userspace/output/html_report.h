// The report as one web page that loads nothing else. docs/html.md describes it.
#pragma once

#include "analysis/metric.h"
#include "analysis/query.h"
#include "output/byte_stream.h"

namespace torchtrace {

// The flame graph opens on `metric`, if the capture has it.
absl::Status WriteHtmlReport(const Survey& survey, CaptureSource source, Metric metric,
                             ByteStream& out);

}  // namespace torchtrace
