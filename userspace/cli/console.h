// Results go to standard output, and all else to standard error.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

// A reader that has gone away, as `head` does, is not an error.
absl::Status PrintResult(std::string_view text);

// One line that starts with "torchtrace: ".
void Say(std::string_view message);
void SayError(const absl::Status& error);

// A line on a terminal that each call replaces. Any other output removes it first.
void ShowStatus(std::string_view status);
void ClearStatus();

// The terminal's width, else $COLUMNS, else no limit.
size_t OutputWidth();

}  // namespace torchtrace
