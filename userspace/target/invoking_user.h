// The user who ran sudo, to whom outputs belong and as whom a command runs.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace torchtrace {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;  // Empty, as is `home`, if the user has no account entry.
  std::string home;
};

// Nothing unless this is root by way of sudo.
std::optional<User> InvokingUser();

// Makes an open file or folder theirs, if there is such a user.
void GiveToInvokingUser(int fd);

}  // namespace torchtrace
