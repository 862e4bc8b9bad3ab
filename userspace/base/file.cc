#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace torchtrace {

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

absl::Status WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {  // A process that shares the descriptor made it non-blocking.
      pollfd writable{.fd = fd, .events = POLLOUT, .revents = 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return SystemError(errno, "cannot write");
    }
  }
  return absl::OkStatus();
}

bool IsReadableNow(int fd) {
  pollfd readable{.fd = fd, .events = POLLIN, .revents = 0};
  return poll(&readable, 1, 0) > 0;
}

}  // namespace torchtrace
