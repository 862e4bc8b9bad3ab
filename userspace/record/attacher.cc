#include "record/attacher.h"

#include "base/status.h"

namespace torchtrace {

absl::Status Attacher::Attach(const ProbePlan& file, const Sites& sites, Links& links) const {
  for (const auto& [probe, places] : sites) {
    if (places.empty()) continue;
    // The kernel takes a bare PID, which must still be this process's.
    if (process.HasExited()) return Problem(absl::StatusCode::kNotFound, "the process has exited");
    auto link = programs.Attach(probe, file.file.get(), places, process.pid(), id);
    TT_RETURN_IF_ERROR(Explain(link.status(), "cannot probe " + file.path,
                               "Run `torchtrace doctor`. If the file is on a network or FUSE file "
                               "system, the kernel may not support uprobes there."));
    links.push_back(*std::move(link));
  }
  return absl::OkStatus();
}

}  // namespace torchtrace
