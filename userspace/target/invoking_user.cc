#include "target/invoking_user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/numbers.h"

namespace torchtrace {

std::optional<User> InvokingUser() {
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  User user;
  if (getuid() != 0 || uid == nullptr || gid == nullptr || !absl::SimpleAtoi(uid, &user.uid) ||
      !absl::SimpleAtoi(gid, &user.gid) || user.uid == 0) {
    return std::nullopt;
  }
  user.groups = {user.gid};
  if (const passwd* entry = getpwuid(user.uid)) {
    user.name = entry->pw_name;
    user.home = entry->pw_dir;
    int count = 0;
    getgrouplist(user.name.c_str(), user.gid, user.groups.data(), &count);
    user.groups.resize(count, user.gid);
    getgrouplist(user.name.c_str(), user.gid, user.groups.data(), &count);
  }
  return user;
}

void GiveToInvokingUser(int fd) {
  const std::optional<User> user = InvokingUser();
  if (!user) return;
  // Some file systems have no owners to set, and the output is of use all the same.
  [[maybe_unused]] const int changed = fchownat(fd, "", user->uid, user->gid, AT_EMPTY_PATH);
}

}  // namespace torchtrace
