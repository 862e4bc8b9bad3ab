// Errors that tell a user the cause and the remedy.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace torchtrace {

absl::Status Problem(absl::StatusCode code, std::string_view cause, std::string_view remedy = {});

// "ACTION: strerror(error)", with the status code that matches `error`.
absl::Status SystemError(int error, std::string_view action, std::string_view remedy = {});

// Puts "CONTEXT: " before the cause. A remedy that `status` already has is kept, being more exact.
absl::Status Explain(const absl::Status& status, std::string_view context,
                     std::string_view remedy = {});

std::string CauseOf(const absl::Status& status);
std::string RemedyOf(const absl::Status& status);

}  // namespace torchtrace

#define TT_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status tt_status = (expression); !tt_status.ok()) return tt_status; \
  } while (false)

#define TT_JOIN_EXPANDED(a, b) a##b
#define TT_JOIN(a, b) TT_JOIN_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TT_ASSIGN_OR_RETURN(target, expression)                                         \
  auto TT_JOIN(tt_result, __LINE__) = (expression);                                     \
  if (!TT_JOIN(tt_result, __LINE__).ok()) return TT_JOIN(tt_result, __LINE__).status(); \
  target = *std::move(TT_JOIN(tt_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
