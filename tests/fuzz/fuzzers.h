// Each takes any input, and must neither crash, hang nor upset a sanitizer.
#pragma once

#include "choices.h"

namespace torchtrace {

// A capture file, through the reader to the report, the memory report and the exports.
void FuzzCapture(Choices input);
// The probes' events and the shim's batches, through the translator to the report.
void FuzzEvents(Choices input);
// A target's memory: Python's objects and line tables, tensors, the heap and seccomp filters.
void FuzzMemory(Choices input);

}  // namespace torchtrace
