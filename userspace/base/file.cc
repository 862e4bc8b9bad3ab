#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace torchtrace {
namespace {

int Poll(int fd, short events, int timeout_ms) {
  pollfd watched{.fd = fd, .events = events};
  return poll(&watched, 1, timeout_ms);
}

}  // namespace

void UniqueFd::Close() {
  if (valid()) close(std::exchange(fd_, -1));
}

absl::StatusOr<UniqueFd> OpenForReading(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError(errno, "cannot open " + path);
  return fd;
}

absl::Status ReadUpTo(int fd, size_t count, std::string& buffer) {
  constexpr size_t kChunkBytes = size_t{64} << 10;
  while (count > 0) {
    const size_t filled = buffer.size();
    const size_t wanted = std::min(count, kChunkBytes);
    buffer.resize(filled + wanted);
    const ssize_t got = read(fd, buffer.data() + filled, wanted);
    const int error = errno;
    buffer.resize(filled + static_cast<size_t>(std::max<ssize_t>(got, 0)));
    if (got == 0) break;
    if (got < 0 && error != EINTR) return SystemError(error, "cannot read");
    count -= buffer.size() - filled;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  TT_ASSIGN_OR_RETURN(const UniqueFd fd, OpenForReading(path));
  std::string contents;
  TT_RETURN_IF_ERROR(Explain(ReadUpTo(fd.get(), limit, contents), path));
  return contents;
}

absl::Status WriteAll(int fd, std::string_view data, int patience_ms) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EAGAIN && errno != EINTR) {
      return SystemError(errno, "cannot write");
    } else if (Poll(fd, POLLOUT, patience_ms) == 0) {
      return Problem(absl::StatusCode::kDeadlineExceeded, "cannot write: its reader has stalled",
                     "Use -o to write to a file.");
    }
  }
  return absl::OkStatus();
}

bool IsReadableNow(int fd) { return Poll(fd, POLLIN, 0) > 0; }
bool IsWritableNow(int fd) { return Poll(fd, POLLOUT, 0) > 0; }

}  // namespace torchtrace
