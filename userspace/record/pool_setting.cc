#include "record/pool_setting.h"

#include <fmt/format.h>
#include "base/file.h"
#include "target/mappings.h"

namespace torchtrace {

std::vector<uint32_t> LinesThatSetThreads(std::string_view source) {
  constexpr std::string_view kCall = "set_num_threads(";
  std::vector<uint32_t> lines;
  for (uint32_t number = 1; !source.empty(); ++number) {
    const std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    const size_t call = line.find(kCall);
    if (call < line.find('#') && !line.substr(call + kCall.size()).starts_with("1)"))
      lines.push_back(number);
  }
  return lines;
}

std::string PoolSetting::Find(pid_t pid, const std::set<std::string>& paths) {
  constexpr size_t kMaxSourceBytes = 1 << 20;
  for (const std::string& path : paths) {
    if (!searched_.insert(path).second) continue;
    const absl::StatusOr<UniqueFd> file = OpenFileOfProcess(pid, path);
    std::string source;
    if (!file.ok() || !ReadUpTo(file->get(), kMaxSourceBytes, source).ok()) continue;
    for (const uint32_t line : LinesThatSetThreads(source))
      locations_.push_back(fmt::format("{}:{}", path, line));
  }
  return locations_.size() == 1 ? locations_.front() : "";
}

}  // namespace torchtrace
