// Uprobes through tracefs, for kernels without uprobe_multi. An event is slow to remove, so it is
// kept for every process and every window that asks for the same sites.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "record/tracefs_event.h"
#include "record/uprobe_route.h"
#include "target/mappings.h"

namespace torchtrace {

class TracefsRoute final : public UprobeRoute {
 public:
  // The maps of bpf/cookie.h. Nothing is touched until the first probe.
  TracefsRoute(int payloads_map, int processes_map)
      : payloads_map_(payloads_map), processes_map_(processes_map) {}
  ~TracefsRoute() override;

  absl::StatusOr<Link> Attach(const UprobeRequest& request) override;

 private:
  struct Key {
    int program_fd = -1;
    bool at_return = false;
    FileId file;  // The event holds the inode, so its number is not used again.
    std::vector<Site> sites;

    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    std::shared_ptr<const TracefsEvent> event;  // Shared with its links.
    uint64_t last_use = 0;
  };

  absl::StatusOr<std::shared_ptr<const TracefsEvent>> EventFor(UprobeRequest request);
  void MakeRoomFor(size_t sites);

  int payloads_map_;
  int processes_map_;
  std::optional<Tracefs> tracefs_;
  std::map<Key, Entry> events_;
  size_t site_count_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace torchtrace
