#include "record/tracefs_route.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "bpf/settings.h"
#include "record/link_closer.h"

namespace torchtrace {
namespace {

// Beyond this, unused ones are removed: each delays the tracer's exit.
constexpr size_t kMostEventsKept = 256;

// An event takes a site only once.
std::vector<Site> DistinctSites(std::span<const Site> given) {
  std::vector<Site> sites(given.begin(), given.end());
  std::sort(sites.begin(), sites.end());
  const auto share_place = [](const Site& a, const Site& b) {
    return a.file_offset == b.file_offset;
  };
  sites.erase(std::unique(sites.begin(), sites.end(), share_place), sites.end());
  return sites;
}

}  // namespace

TracefsRoute::~TracefsRoute() {
  // Some of the kernel's waits can overlap.
  LinkCloser closer;
  for (auto& [key, entry] : events_) closer.Close(Link(UniqueFd(), std::move(entry.event)));
}

absl::StatusOr<Link> TracefsRoute::Attach(const UprobeRequest& request) {
  TT_ASSIGN_OR_RETURN(std::shared_ptr<const TracefsEvent> event, EventFor(request));
  if (bpf_map_update_elem(processes_map_, &request.pid, &request.process, BPF_ANY) != 0)
    return SystemError(errno, "cannot probe so many processes", "Trace a smaller part of the job.");
  TT_ASSIGN_OR_RETURN(UniqueFd perf_event, event->OpenFor(request.pid));
  return Link(std::move(perf_event), std::move(event));
}

absl::StatusOr<std::shared_ptr<const TracefsEvent>> TracefsRoute::EventFor(UprobeRequest request) {
  if (!tracefs_) {
    TT_ASSIGN_OR_RETURN(tracefs_, Tracefs::Open());
    tracefs_->Sweep();
  }
  struct stat file {};
  if (fstat(request.file_fd, &file) != 0) return SystemError(errno, "cannot examine the file");
  Key key{request.program_fd,
          request.at_return,
          {file.st_dev, file.st_ino},
          DistinctSites(request.sites)};
  ++uses_;
  auto found = events_.find(key);
  if (found == events_.end()) {
    request.sites = key.sites;
    MakeRoomFor(key.sites.size());
    TT_ASSIGN_OR_RETURN(std::shared_ptr<const TracefsEvent> event,
                        TracefsEvent::Create(*tracefs_, payloads_map_, uses_, request));
    site_count_ += event->site_count();
    found = events_.emplace(std::move(key), Entry{std::move(event)}).first;
  }
  found->second.last_use = uses_;
  return found->second.event;
}

void TracefsRoute::MakeRoomFor(size_t sites) {
  while (events_.size() >= kMostEventsKept || site_count_ + sites > kMaxTracefsSites) {
    auto oldest = events_.end();
    for (auto each = events_.begin(); each != events_.end(); ++each) {
      const Entry& entry = each->second;
      const bool is_older = oldest == events_.end() || entry.last_use < oldest->second.last_use;
      if (entry.event.use_count() == 1 && is_older) oldest = each;
    }
    if (oldest == events_.end()) return;
    site_count_ -= oldest->second.event->site_count();
    events_.erase(oldest);
  }
}

}  // namespace torchtrace
