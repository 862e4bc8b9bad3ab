// Defines and removes this tracer's uprobe events in tracefs. A definition probes nothing by
// itself, but it outlives a tracer that is killed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/status.h"
#include "record/event_owner.h"
#include "record/uprobe_route.h"

namespace torchtrace {

class Tracefs {
 public:
  // If tracefs is not mounted, it makes a mount that nobody else sees.
  static absl::StatusOr<Tracefs> Open();

  // Removes what tracers that are gone have left.
  void Sweep() const;

  // Gives the kernel's id for the event. The sites must differ. Some may be left after a failure.
  absl::StatusOr<uint64_t> Define(std::string_view event, const UprobeRequest& request) const;
  // Every descriptor on the event must be closed by now. Of an event's probes, the kernel checks
  // only the last for being in use.
  void Remove(std::string_view event) const { RemoveFrom(self_.group(), event); }

 private:
  explicit Tracefs(UniqueFd root) : root_(std::move(root)) {}

  std::string PathOf(std::string_view name) const;
  absl::StatusOr<UniqueFd> OpenDefinitions() const;
  void RemoveFrom(std::string_view group, std::string_view event) const;

  UniqueFd root_;
  EventOwner self_ = EventOwner::Self();
};

}  // namespace torchtrace
