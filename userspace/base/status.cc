#include "base/status.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/cord.h"

namespace torchtrace {
namespace {

constexpr const char* kRemedyPayload = "torchtrace/remedy";

absl::StatusCode CodeOf(int error) {
  switch (error) {
    case ENOENT:
    case ESRCH:
      return absl::StatusCode::kNotFound;
    case EACCES:
    case EPERM:
      return absl::StatusCode::kPermissionDenied;
    case EPIPE:
      return absl::StatusCode::kCancelled;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

}  // namespace

absl::Status Problem(absl::StatusCode code, std::string_view cause, std::string_view remedy) {
  absl::Status status(code, std::string(cause));
  if (!remedy.empty()) status.SetPayload(kRemedyPayload, absl::Cord(std::string(remedy)));
  return status;
}

absl::Status SystemError(int error, std::string_view action, std::string_view remedy) {
  return Problem(CodeOf(error),
                 fmt::format("{}: {}", action, std::generic_category().message(error)), remedy);
}

absl::Status Explain(const absl::Status& status, std::string_view context,
                     std::string_view remedy) {
  if (status.ok()) return status;
  const std::string own_remedy = RemedyOf(status);
  return Problem(status.code(), fmt::format("{}: {}", context, CauseOf(status)),
                 own_remedy.empty() ? remedy : own_remedy);
}

std::string CauseOf(const absl::Status& status) { return std::string(status.message()); }

std::string RemedyOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kRemedyPayload);
  return payload ? std::string(*payload) : std::string();
}

}  // namespace torchtrace
