// The tracer that a group of tracefs events belongs to. The group's name says which.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace torchtrace {

struct EventOwner {
  uint64_t pid_namespace = 0;  // Its inode.
  pid_t pid = 0;               // Within that namespace.
  uint64_t stamp = 0;          // Tells it from an earlier tracer with the same PID.

  static EventOwner Self();
  // Nothing for a group that is not torchtrace's.
  static std::optional<EventOwner> OfGroup(std::string_view group);

  std::string group() const;
  // Whether it has exited and its descriptors are closed. False if that cannot be told from here.
  bool IsGone(const EventOwner& self) const;
};

}  // namespace torchtrace
