// Each shell's script for completing torchtrace's commands, options and values.
#pragma once

#include <string>

#include "cli/grammar.h"

namespace torchtrace {

std::string BashCompletions(const Grammar& grammar);
std::string ZshCompletions(const Grammar& grammar);
std::string FishCompletions(const Grammar& grammar);

}  // namespace torchtrace
