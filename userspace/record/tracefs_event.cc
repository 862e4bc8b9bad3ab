#include "record/tracefs_event.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "bpf/settings.h"
#include "record/perf_event.h"

namespace torchtrace {
namespace {

// It counts nothing, and so costs a context switch nothing. The breakpoints go in all the same.
perf_event_attr IdleTracepoint(uint64_t id) {
  perf_event_attr settings{};
  settings.type = PERF_TYPE_TRACEPOINT;
  settings.config = id;
  settings.disabled = 1;
  return settings;
}

absl::StatusOr<UniqueFd> LinkProgram(int program_fd, int perf_fd, uint64_t cookie) {
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.link_create.prog_fd = static_cast<uint32_t>(program_fd);
  request.link_create.target_fd = static_cast<uint32_t>(perf_fd);
  request.link_create.attach_type = BPF_PERF_EVENT;
  request.link_create.perf_event.bpf_cookie = cookie;
  UniqueFd link(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request)));
  if (!link.valid()) return SystemError(errno, "the kernel refused the uprobes' program");
  return link;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TracefsEvent>> TracefsEvent::Create(const Tracefs& tracefs,
                                                                   int payloads_map,
                                                                   uint64_t number,
                                                                   const UprobeRequest& request) {
  std::unique_ptr<TracefsEvent> event(new TracefsEvent(tracefs, payloads_map, number));
  TT_RETURN_IF_ERROR(event->PublishPayloads(request.sites));
  TT_ASSIGN_OR_RETURN(event->kernel_id_, tracefs.Define(event->name(), request));
  TT_RETURN_IF_ERROR(event->Anchor(request.program_fd));
  return event;
}

TracefsEvent::~TracefsEvent() {
  anchor_.Close();
  tracefs_.Remove(name());
  for (const uint64_t offset : offsets_) {
    const SiteKey key{number_, offset};
    bpf_map_delete_elem(payloads_map_, &key);
  }
}

std::string TracefsEvent::name() const { return fmt::format("sites_{}", number_); }

absl::Status TracefsEvent::PublishPayloads(std::span<const Site> sites) {
  for (const Site& site : sites) {
    const SiteKey key{number_, site.file_offset};
    if (bpf_map_update_elem(payloads_map_, &key, &site.payload, BPF_ANY) != 0) {
      return SystemError(errno, fmt::format("cannot keep more than {} probes", +kMaxTracefsSites),
                         "Trace fewer builds of PyTorch at once.");
    }
    offsets_.push_back(site.file_offset);
  }
  return absl::OkStatus();
}

// The kernel filters by the address space of a perf event's thread, and one that has ended has
// none. Until it has, enable_on_exec keeps the kernel from putting breakpoints in the tracer.
absl::Status TracefsEvent::Anchor(int program_fd) {
  pid_t tid = 0;
  const auto open_on_this_thread = [&]() -> absl::StatusOr<UniqueFd> {
    tid = gettid();
    perf_event_attr settings = IdleTracepoint(kernel_id_);
    settings.enable_on_exec = 1;
    TT_ASSIGN_OR_RETURN(const UniqueFd anchor, OpenPerfEvent(settings, 0, -1));
    return LinkProgram(program_fd, anchor.get(), number_);
  };
  TT_ASSIGN_OR_RETURN(anchor_, std::async(std::launch::async, open_on_this_thread).get());
  // A join returns just before the thread lets go of the address space. Until then the kernel would
  // take the tracer for probed already, and put no breakpoint in for the self-test.
  while (tgkill(getpid(), tid, 0) == 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  return absl::OkStatus();
}

// The program runs for every thread in the address space, not only for the perf event's own.
absl::StatusOr<UniqueFd> TracefsEvent::OpenFor(pid_t pid) const {
  return OpenPerfEvent(IdleTracepoint(kernel_id_), pid, -1);
}

}  // namespace torchtrace
