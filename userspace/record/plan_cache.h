// Plans for the files that processes run, each made once however many processes share the file.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <vector>

#include "base/status.h"
#include "capture/interner.h"
#include "record/probe_plan.h"
#include "target/mappings.h"

namespace torchtrace {

struct LoadedFile {
  std::shared_ptr<const ProbePlan> plan;
  uint64_t bias = 0;  // From the file's addresses to the process's.
};

struct NewCode {
  std::vector<LoadedFile> files;
  absl::Status unreadable;  // The first file that had to be left out, and why.
};

class PlanCache {
 public:
  PlanCache(Interner& names, CallTable& calls) : names_(names), calls_(calls) {}

  // Plans for the code that the process has mapped, but for files in `seen`. Adds them to `seen`.
  absl::StatusOr<NewCode> PlanNewCode(pid_t pid, std::set<FileId>& seen);
  // For a library that a process may come to load.
  absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanLibrary(const std::string& path);
  // A plan holds its file open, and so keeps a deleted one, or a container's image, on the disk.
  void DropUnused(Nanos now);

 private:
  // With the size and the time of change, since a deleted file's inode can be used again.
  using Key = std::tuple<FileId, int64_t, int64_t, int64_t>;

  absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanFor(pid_t pid, const Mapping& mapping);
  absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanFile(UniqueFd file, const std::string& path,
                                                            bool is_main_executable);

  struct Entry {
    std::shared_ptr<const ProbePlan> plan;
    bool is_idle = false;  // No process has had it since the last look.
  };

  Interner& names_;
  CallTable& calls_;
  std::map<Key, Entry> plans_;
  Nanos looked_at_ = 0;
};

}  // namespace torchtrace
