// Replays a capture file as records.
#pragma once

#include "base/status.h"
#include "capture/limits.h"
#include "capture/records.h"

namespace torchtrace {

// Where part of the file is damaged or missing, the sink gets a FileGap and then the rest. It is
// an error only if nothing at all can be read, or if the file goes past a limit.
absl::Status ReadCapture(int fd, RecordSink& sink, ContentLimits limits = {});

}  // namespace torchtrace
