// Loads a library into a running process, as a debugger's `call dlopen` would.
#pragma once

#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "base/status.h"
#include "target/process.h"

namespace torchtrace {

// Has one of the process's threads load the library and call `int start_symbol(void)`, which must
// return 1. It looks for a safe point for `patience`, and gives the calls as long again, or a
// second if that is more. kDeadlineExceeded means that one of the two ran out.
//
// Any thread may call this, and it reaps no child. The caller gets SIGCHLD meanwhile, and must not
// take the stops with waitpid(-1).
absl::Status InjectLibrary(const Process& process, const std::string& library_path,
                           std::string_view start_symbol, absl::Duration patience);

}  // namespace torchtrace
