#include "record/perf_event.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "record/privileges.h"

namespace torchtrace {

absl::StatusOr<UniqueFd> OpenPerfEvent(perf_event_attr settings, pid_t tid, int processor) {
  settings.size = sizeof settings;
  UniqueFd event(static_cast<int>(
      syscall(SYS_perf_event_open, &settings, tid, processor, -1, PERF_FLAG_FD_CLOEXEC)));
  if (event.valid()) return event;
  const int error = errno;
  if (error == EPERM || error == EACCES) return WhyPerfIsForbidden(Privileges::OfSelf());
  return SystemError(error, "perf_event_open");
}

}  // namespace torchtrace
