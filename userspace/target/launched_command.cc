#include "target/launched_command.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace torchtrace {
namespace {

bool Become(const User& user) {
  if (!user.name.empty()) {
    setenv("USER", user.name.c_str(), 1);
    setenv("LOGNAME", user.name.c_str(), 1);
    setenv("HOME", user.home.c_str(), 1);
  }
  return setgroups(user.groups.size(), user.groups.data()) == 0 && setgid(user.gid) == 0 &&
         setuid(user.uid) == 0;
}

[[noreturn]] void RunInChild(int channel, std::vector<std::string> arguments,
                             const std::optional<User>& user) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1) _exit(1);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  // Capabilities that were granted for tracing are not for the job.
  prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
  if (!user || Become(*user)) execvp(argv[0], argv.data());
  const int error = errno;
  send(channel, &error, sizeof error, MSG_NOSIGNAL);
  _exit(1);
}

}  // namespace

absl::StatusOr<LaunchedCommand> LaunchedCommand::Fork(const std::vector<std::string>& arguments,
                                                      const std::optional<User>& user) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError(errno, "cannot make a socket pair");
  }
  UniqueFd parent_end(ends[0]);
  const UniqueFd child_end(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return SystemError(errno, "cannot fork");
  if (pid == 0) {
    parent_end.Close();
    RunInChild(child_end.get(), arguments, user);
  }
  return LaunchedCommand(pid, arguments.at(0), std::move(parent_end));
}

absl::Status LaunchedCommand::Run() {
  if (send(channel_.get(), "!", 1, MSG_NOSIGNAL) == 1) return absl::OkStatus();
  return SystemError(errno, "cannot start " + program_);
}

absl::Status LaunchedCommand::StartupError() const {
  int error = 0;
  if (recv(channel_.get(), &error, sizeof error, MSG_DONTWAIT | MSG_PEEK) != sizeof error) {
    return absl::OkStatus();
  }
  return SystemError(error, "cannot run " + program_,
                     "Check the name and its permissions. sudo replaces PATH, so give the full "
                     "path, as in `sudo torchtrace -- \"$(which python)\" train.py`.");
}

int ShellExitStatus(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace torchtrace
