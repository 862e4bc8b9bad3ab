#include "record/ring.h"

#include <bpf/libbpf.h>

#include <cerrno>

namespace torchtrace {

absl::StatusOr<std::unique_ptr<Ring>> Ring::Open(int map_fd) {
  std::unique_ptr<Ring> ring(new Ring(map_fd));
  const auto on_event = [](void* self, void* data, size_t size) {
    // Another processor wrote the events, so each would miss the cache.
    constexpr size_t kReadAhead = 512;
    for (const size_t ahead : {kReadAhead, kReadAhead + 64})
      __builtin_prefetch(static_cast<const char*>(data) + ahead);
    const Handler& handler = *static_cast<Ring*>(self)->handler_;
    return handler({static_cast<const char*>(data), size}) ? 0 : -EINTR;
  };
  ring->buffer_ = ring_buffer__new(map_fd, on_event, ring.get(), nullptr);
  if (ring->buffer_ == nullptr) return SystemError(errno, "cannot map the BPF ring buffer");
  return ring;
}

Ring::~Ring() { ring_buffer__free(buffer_); }

void Ring::Drain(Handler handler) {
  handler_ = &handler;
  ring_buffer__consume(buffer_);
  handler_ = nullptr;
}

}  // namespace torchtrace
