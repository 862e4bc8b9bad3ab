#include "target/process.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxCommandBytes = 1024;

// 0 if `text` is not a number.
pid_t ToId(std::string_view text) {
  pid_t id = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, id).ptr == end ? id : 0;
}

pid_t IdInStatus(pid_t pid, std::string_view key) {
  return ToId(StatusField(ReadFile(fmt::format("/proc/{}/status", pid)).value_or(""), key));
}

absl::Status NoSuchProcess(pid_t pid) {
  return Problem(absl::StatusCode::kNotFound, fmt::format("no such process: {}", pid),
                 "Find the job's PID with `pgrep -af python`. For a job in a container, use the "
                 "PID that it has where torchtrace runs.");
}

}  // namespace

absl::StatusOr<Process> Process::Open(pid_t id) {
  TT_ASSIGN_OR_RETURN(const pid_t pid, ProcessOfThread(id));
  UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) {
    if (errno == ESRCH) return NoSuchProcess(id);
    return SystemError(errno, fmt::format("cannot open process {}", pid));
  }
  Process process(pid, std::move(pidfd));
  if (process.HasExited()) return NoSuchProcess(id);
  return process;
}

bool Process::IsBareFork() const {
  constexpr uint64_t kForkedWithNoExec = 0x40;
  constexpr size_t kFlagsField = 7;  // After the name, which may hold anything.
  const std::string stat = ReadFile(fmt::format("/proc/{}/stat", pid_)).value_or("");
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
  uint64_t flags = 0;
  return fields.size() > kFlagsField && absl::SimpleAtoi(fields[kFlagsField], &flags) &&
         (flags & kForkedWithNoExec) != 0;
}

std::string Process::Command() const {
  std::string line = ReadFile(fmt::format("/proc/{}/cmdline", pid_), kMaxCommandBytes).value_or("");
  const std::string_view program = line.c_str();
  if (program.starts_with('/') || program.starts_with('.')) line.erase(0, program.rfind('/') + 1);
  std::replace(line.begin(), line.end(), '\0', ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

absl::StatusOr<UniqueFd> Process::CopyDescriptor(int descriptor) const {
  UniqueFd copy(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd_.get(), descriptor, 0)));
  if (!copy.valid())
    return SystemError(errno, fmt::format("cannot share a file of process {}", pid_));
  return copy;
}

std::string_view StatusField(std::string_view status, std::string_view key) {
  const std::string prefix = fmt::format("\n{}:\t", key);
  const size_t start = status.find(prefix);
  if (start == std::string_view::npos) return {};
  status.remove_prefix(start + prefix.size());
  return status.substr(0, status.find('\n'));
}

absl::StatusOr<pid_t> ProcessOfThread(pid_t tid) {
  const pid_t pid = IdInStatus(tid, "Tgid");
  if (pid == 0) return NoSuchProcess(tid);
  return pid;
}

pid_t ParentOf(pid_t pid) { return IdInStatus(pid, "PPid"); }

std::string ThreadCommand(pid_t pid, pid_t tid) {
  std::string name = ReadFile(fmt::format("/proc/{}/task/{}/comm", pid, tid)).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

std::vector<pid_t> ListIds(const std::string& folder) {
  std::vector<pid_t> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const pid_t id = ToId(entry->path().filename().native()); id > 0) ids.push_back(id);
  }
  return ids;
}

std::vector<pid_t> WithDescendants(const std::vector<pid_t>& roots) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : ListIds("/proc")) children.emplace(ParentOf(pid), pid);
  std::vector<pid_t> found;
  std::set<pid_t> seen = {getpid()};
  for (const pid_t root : roots) {
    if (seen.insert(root).second) found.push_back(root);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child) {
      if (seen.insert(child->second).second) found.push_back(child->second);
    }
  }
  return found;
}

}  // namespace torchtrace
