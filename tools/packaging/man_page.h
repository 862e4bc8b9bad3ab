// torchtrace(1), in roff.
#pragma once

#include <string>

#include "cli/grammar.h"

namespace torchtrace {

std::string ManPage(const Grammar& grammar);

}  // namespace torchtrace
