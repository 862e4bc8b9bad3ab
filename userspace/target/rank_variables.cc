#include "target/rank_variables.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/text.h"
#include "target/mappings.h"
#include "target/process.h"

namespace torchtrace {
namespace {

struct RankConvention {
  RankSource source;
  std::string_view rank;
  std::string_view world_size;
  std::string_view local_rank;
};

// The innermost launcher comes first: under Slurm, the ranks of torchrun and mpirun have its
// variables too, with the number of their machine's task.
constexpr std::array<RankConvention, 4> kRankConventions = {{
    {RankSource::kTorch, "RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {RankSource::kOpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK"},
    {RankSource::kPmi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {RankSource::kSlurm, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"},
}};

using RanksByConvention = std::array<Rank, kRankConventions.size()>;

void NoteRankVariable(std::string_view entry, RanksByConvention& ranks) {
  const size_t equals = entry.find('=');
  uint32_t value = 0;
  if (equals == std::string_view::npos ||
      !absl::SimpleAtoi({entry.data() + equals + 1, entry.size() - equals - 1}, &value))
    return;
  const std::string_view name = entry.substr(0, equals);
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (name == kRankConventions.at(i).rank) ranks.at(i).index = value;
    if (name == kRankConventions.at(i).world_size) ranks.at(i).world_size = value;
    if (name == kRankConventions.at(i).local_rank) ranks.at(i).local_index = value;
  }
}

Rank RankInEnvironment(pid_t pid) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  const absl::StatusOr<UniqueFd> environment = OpenForReading(folder + "environ");
  if (!environment.ok() || IsRankLauncher(ReadFile(folder + "cmdline", 4096).value_or("")))
    return {};
  return ReadRankVariables(environment->get());
}

}  // namespace

Rank ReadRankVariables(int environment_fd) {
  // The environment passes through these two alone, so no copy of a secret stays in the heap.
  std::array<char, 4096> chunk{};
  std::array<char, 48> entry{};
  size_t length = 0;
  RanksByConvention ranks;
  for (ssize_t got = 0; (got = read(environment_fd, chunk.data(), chunk.size())) > 0;) {
    for (const char byte : std::string_view(chunk.data(), static_cast<size_t>(got))) {
      if (byte != '\0') {
        if (length < entry.size()) entry.at(length++) = byte;
        continue;
      }
      if (length < entry.size()) NoteRankVariable({entry.data(), length}, ranks);
      length = 0;
    }
  }
  explicit_bzero(chunk.data(), chunk.size());
  explicit_bzero(entry.data(), entry.size());

  for (size_t i = 0; i < ranks.size(); ++i) {
    Rank rank = ranks.at(i);
    // Lightning sets LOCAL_RANK alone. The rank of a launcher further out is then not this one's.
    if (!rank.index && !rank.local_index) continue;
    if (rank.index && rank.world_size != 0 && *rank.index >= rank.world_size) return {};
    rank.source = kRankConventions.at(i).source;
    return rank;
  }
  return {};
}

bool IsRankLauncher(std::string_view command_line) {
  constexpr std::array<std::string_view, 7> kLaunchers = {"torchrun",
                                                          "torch.distributed.run",
                                                          "torch.distributed.launch",
                                                          "accelerate",
                                                          "accelerate.commands.launch",
                                                          "deepspeed",
                                                          "deepspeed.launcher.launch"};
  const std::vector<std::string> arguments = absl::StrSplit(std::string(command_line), '\0');
  // The program, or the script or module that it runs.
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].starts_with('-')) continue;
    const std::string_view name = WithoutFolders(arguments[i]);
    if (std::ranges::find(kLaunchers, name) != kLaunchers.end()) return true;
    if (i > 0) break;
  }
  return false;
}

Rank ReadRank(pid_t pid) {
  constexpr int kMostAncestors = 8;
  const Rank rank = RankInEnvironment(pid);
  if (rank.source == RankSource::kNone) return rank;
  // A shell or a fork server may lie between a rank and its worker.
  for (int i = 0; i < kMostAncestors; ++i) {
    pid = ParentOf(pid);
    if (pid == 0 || RankInEnvironment(pid) != rank) break;
    if (!HasLibtorch(pid)) continue;
    Rank inherited = rank;
    inherited.is_inherited = true;
    return inherited;
  }
  return rank;
}

}  // namespace torchtrace
