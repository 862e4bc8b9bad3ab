// Keeps a BPF program attached to something, until it is destroyed.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/file.h"

namespace torchtrace {

class Link {
 public:
  Link() = default;
  // `support` is something that must outlive the descriptor.
  explicit Link(UniqueFd fd, std::shared_ptr<const void> support = nullptr)
      : support_(std::move(support)), fd_(std::move(fd)) {}
  Link(Link&&) noexcept = default;
  Link& operator=(Link&& other) noexcept {
    fd_ = std::move(other.fd_);
    support_ = std::move(other.support_);
    return *this;
  }

 private:
  std::shared_ptr<const void> support_;
  UniqueFd fd_;
};

using Links = std::vector<Link>;

}  // namespace torchtrace
