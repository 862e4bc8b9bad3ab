#include "target/rank_variables.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "base/file.h"

namespace torchtrace {
namespace {

std::string EachWithAZero(const std::vector<std::string>& entries) {
  std::string joined;
  for (const std::string& entry : entries) joined += entry + '\0';
  return joined;
}

Rank RankFromEntries(const std::vector<std::string>& entries) {
  const UniqueFd file(memfd_create("environ", MFD_CLOEXEC));
  EXPECT_TRUE(WriteAll(file.get(), EachWithAZero(entries)).ok());
  lseek(file.get(), 0, SEEK_SET);
  return ReadRankVariables(file.get());
}

TEST(RankVariables, ReadsEachLaunchers) {
  EXPECT_EQ(RankFromEntries({"RANK=0", "WORLD_SIZE=16", "LOCAL_RANK=0"}),
            (Rank{RankSource::kTorch, 0, 16, 0}));
  EXPECT_EQ(RankFromEntries({"SLURM_PROCID=9", "SLURM_NTASKS=16", "SLURM_LOCALID=1"}),
            (Rank{RankSource::kSlurm, 9, 16, 1}));
  EXPECT_EQ(RankFromEntries({"OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_SIZE=4"}),
            (Rank{RankSource::kOpenMpi, 3, 4}));
  EXPECT_EQ(RankFromEntries({"PMI_RANK=3"}), (Rank{RankSource::kPmi, 3}));
}

TEST(RankVariables, TheInnermostLauncherCounts) {
  EXPECT_EQ(RankFromEntries({"SLURM_PROCID=1", "SLURM_NTASKS=2", "RANK=11", "WORLD_SIZE=16"}),
            (Rank{RankSource::kTorch, 11, 16}));
  EXPECT_EQ(RankFromEntries({"SLURM_PROCID=0", "SLURM_NTASKS=1", "LOCAL_RANK=3"}),
            (Rank{RankSource::kTorch, std::nullopt, 0, 3}));
}

TEST(RankVariables, IgnoresWhatIsNoRank) {
  for (const char* entry : {"RANK=first", "RANK=-1", "RANK=", "RANK", "MY_RANK=1", "A=RANK=1",
                            "RANK=99999999999", "WORLD_SIZE=2"})
    EXPECT_EQ(RankFromEntries({entry}), Rank{}) << entry;
  EXPECT_EQ(RankFromEntries({"RANK=2", "WORLD_SIZE=2"}), Rank{});
  EXPECT_EQ(RankFromEntries({"RANK=" + std::string(60, '0') + "1"}), Rank{});
}

TEST(RankVariables, FindsOneThatSpansTwoReads) {
  EXPECT_EQ(RankFromEntries({"A=" + std::string(4090, 'x'), "RANK=17"}).index, 17U);
}

TEST(RankVariables, TellsALauncherFromItsRanks) {
  EXPECT_TRUE(IsRankLauncher(EachWithAZero({"/env/bin/python", "/env/bin/torchrun", "train.py"})));
  EXPECT_TRUE(IsRankLauncher(EachWithAZero({"python", "-u", "-m", "torch.distributed.run"})));
  EXPECT_FALSE(IsRankLauncher(EachWithAZero({"python", "-u", "train.py", "--with", "deepspeed"})));
  EXPECT_FALSE(IsRankLauncher(""));
}

}  // namespace
}  // namespace torchtrace
