// What a thread's seccomp filters would do to a system call.
#pragma once

#include <string>
#include <vector>

namespace torchtrace {

enum class SeccompVerdict { kAllowed, kMayFail, kMayKill };

// The worst that any of `programs`, each an array of sock_filter, does for any arguments.
SeccompVerdict JudgeSystemCall(const std::vector<std::string>& programs, int number);

}  // namespace torchtrace
