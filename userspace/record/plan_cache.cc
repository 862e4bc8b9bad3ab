#include "record/plan_cache.h"

#include <sys/stat.h>

#include <cerrno>
#include <utility>

namespace torchtrace {

absl::StatusOr<NewCode> PlanCache::PlanNewCode(pid_t pid, std::set<FileId>& seen) {
  TT_ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMappings(pid));
  NewCode code;
  for (const Mapping& mapping : mappings) {
    if (!mapping.executable || mapping.file.inode == 0 || seen.contains(mapping.file)) continue;
    auto plan = PlanFor(pid, mapping);
    // A JIT compiler's mappings are not ELF files, and hold nothing to probe.
    const bool settled = plan.ok() || absl::IsInvalidArgument(plan.status());
    if (settled) seen.insert(mapping.file);
    // Of several files, the one worth naming is PyTorch's.
    const bool names_torch = mapping.path.find("libtorch") != std::string::npos;
    if (!settled && (names_torch || code.unreadable.ok())) code.unreadable = plan.status();
    if (plan.ok()) code.files.push_back({*plan, LoadBias((*plan)->segments, mapping)});
  }
  return code;
}

absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanCache::PlanFor(pid_t pid,
                                                                    const Mapping& mapping) {
  TT_ASSIGN_OR_RETURN(UniqueFd file, OpenMappedFile(pid, mapping));
  return PlanFile(std::move(file), mapping.path, IsMainExecutable(pid, mapping));
}

absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanCache::PlanLibrary(const std::string& path) {
  TT_ASSIGN_OR_RETURN(UniqueFd file, OpenForReading(path));
  return PlanFile(std::move(file), path, false);
}

absl::StatusOr<std::shared_ptr<const ProbePlan>> PlanCache::PlanFile(UniqueFd file,
                                                                     const std::string& path,
                                                                     bool is_main_executable) {
  constexpr size_t kMaxPlans = 8192;
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError(errno, "cannot read " + path);
  const Key key{
      {info.st_dev, info.st_ino}, info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
  if (const auto found = plans_.find(key); found != plans_.end()) {
    found->second.is_idle = false;
    return found->second.plan;
  }

  auto plan = PlanProbes(std::move(file), path, is_main_executable, names_, calls_);
  TT_RETURN_IF_ERROR(Explain(plan.status(), path));
  if (plans_.size() >= kMaxPlans) {
    std::erase_if(plans_, [](const auto& entry) { return entry.second.plan.use_count() == 1; });
  }
  return plans_[key].plan = std::make_shared<const ProbePlan>(*std::move(plan));
}

void PlanCache::DropUnused(Nanos now) {
  // Long enough for a job to restart.
  constexpr Nanos kInterval = 150 * kSecond;
  if (now - looked_at_ < kInterval) return;
  looked_at_ = now;
  for (auto entry = plans_.begin(); entry != plans_.end();) {
    const auto& plan = entry->second.plan;
    const bool is_idle = plan->file.valid() && plan.use_count() == 1;
    const bool was_idle = std::exchange(entry->second.is_idle, is_idle);
    entry = is_idle && was_idle ? plans_.erase(entry) : std::next(entry);
  }
}

}  // namespace torchtrace
