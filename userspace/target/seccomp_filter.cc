#include "target/seccomp_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "binary/thread_context.h"
#include "target/memory.h"

namespace torchtrace {
namespace {

using Accumulator = std::optional<uint32_t>;  // Nothing if it depends on the call's arguments.

SeccompVerdict VerdictOf(const sock_filter& exit) {
  if (BPF_RVAL(exit.code) != BPF_K) return SeccompVerdict::kMayKill;
  switch (exit.k & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
      return SeccompVerdict::kAllowed;
    case SECCOMP_RET_ERRNO:
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_USER_NOTIF:
      return SeccompVerdict::kMayFail;
    default:
      return SeccompVerdict::kMayKill;
  }
}

// Nothing if it may go either way.
std::optional<bool> IsJumpTaken(const sock_filter& jump, Accumulator value) {
  if (!value || BPF_SRC(jump.code) != BPF_K) return std::nullopt;
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return *value == jump.k;
    case BPF_JGT:
      return *value > jump.k;
    case BPF_JGE:
      return *value >= jump.k;
    default:
      return (*value & jump.k) != 0;
  }
}

Accumulator AccumulatorAfter(const sock_filter& step, Accumulator value, int number) {
  if (step.code == (BPF_LD | BPF_W | BPF_ABS)) {
    if (step.k == offsetof(seccomp_data, nr)) return number;
    if (step.k == offsetof(seccomp_data, arch)) return kSeccompArchitecture;
  }
  if (step.code == (BPF_ALU | BPF_AND | BPF_K) && value) return *value & step.k;
  const int kind = BPF_CLASS(step.code);
  return kind == BPF_LD || kind == BPF_ALU || kind == BPF_MISC ? std::nullopt : value;
}

// Jumps go only forwards, so one pass follows every path.
SeccompVerdict JudgeByProgram(std::string_view program, int number) {
  std::vector<std::optional<Accumulator>> reached(program.size() / sizeof(sock_filter));
  const auto reach = [&](size_t at, Accumulator value) {
    if (at >= reached.size()) return;
    reached[at].emplace(reached[at].value_or(value) == value ? value : std::nullopt);
  };
  reach(0, 0);
  SeccompVerdict worst = SeccompVerdict::kAllowed;
  for (size_t at = 0; at < reached.size(); ++at) {
    if (!reached[at]) continue;
    const Accumulator value = reached[at].value_or(std::nullopt);
    const auto step = ValueAt<sock_filter>(program, at * sizeof(sock_filter));
    if (BPF_CLASS(step.code) == BPF_RET) {
      worst = std::max(worst, VerdictOf(step));
    } else if (step.code == (BPF_JMP | BPF_JA)) {
      reach(at + 1 + step.k, value);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      const std::optional<bool> taken = IsJumpTaken(step, value);
      if (taken.value_or(true)) reach(at + 1 + step.jt, value);
      if (!taken.value_or(false)) reach(at + 1 + step.jf, value);
    } else {
      reach(at + 1, AccumulatorAfter(step, value, number));
    }
  }
  return worst;
}

}  // namespace

SeccompVerdict JudgeSystemCall(const std::vector<std::string>& programs, int number) {
  SeccompVerdict worst = SeccompVerdict::kAllowed;
  for (const std::string& program : programs)
    worst = std::max(worst, JudgeByProgram(program, number));
  return worst;
}

}  // namespace torchtrace
