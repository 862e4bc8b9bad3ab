// Made-up ranks of a data-parallel job, whose true clocks and steps are known.
#include <random>

#include "analysis/report_merger.h"
#include "analysis/straggler.h"
#include "output/report_table.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

enum class MadeUpWait { kReducer, kUnreadReducer, kNcclKernel, kGpuSync };

// In each step a rank works at line 10, does its extra work at line 20, and waits at line 30.
struct MadeUpRank {
  Rank rank;
  Nanos extra = 0;
  Nanos slowest_extra = 0;  // Of any rank.
  int first_step = 0;       // Those that the capture holds.
  int steps = 60;
  int slow_until = 1'000'000;
  Nanos clock = 0;
  Nanos wall_error = 0;
  Nanos variation = 10 * kMillisecond;  // Of the steps' lengths, on all ranks.
  Nanos noise = 200 * kMicrosecond;     // In when this rank wakes.
  Nanos work = 40 * kMillisecond;
  Nanos queued = 0;  // A part of `extra`.
  bool extra_is_a_kernel = false;
  bool is_in_windows = false;  // It has beats and samples, and no calls.
  uint32_t seed = 1;           // The job's.
  MadeUpWait wait = MadeUpWait::kReducer;
  std::string file = "/job/train.py";
  ThreadId thread = kMain;
};

MadeUpRank RankOfJob(uint32_t index, Nanos extra = 0, uint32_t world_size = 2) {
  return {.rank = {RankSource::kTorch, index, world_size},
          .extra = extra,
          .slowest_extra = 20 * kMillisecond};
}

class MadeUpCapture {
 public:
  explicit MadeUpCapture(const std::vector<MadeUpRank>& ranks) {
    const MadeUpRank& first = ranks.front();
    builder_.Consume(
        CaptureInfo{.time = first.clock,
                    .wall_clock = 1000 * kSecond + first.wall_error,
                    .host = "node",
                    .budget = first.is_in_windows ? std::optional(50'000U) : std::nullopt});
    for (const MadeUpRank& rank : ranks) AddRank(rank);
  }

  Report Build() const { return builder_.Build(); }

 private:
  NameId NameOf(const std::string& text) {
    const auto [entry, is_new] = names_.try_emplace(text, NameId(names_.size() + 1));
    if (is_new) builder_.Consume(Name{entry->second, text});
    return entry->second;
  }

  StackId Push(StackId caller, const std::string& file, const std::string& function, uint32_t line,
               FrameKind kind = FrameKind::kPython) {
    const StackId id{++frames_};
    builder_.Consume(StackFrame{id, caller, NameOf(file), NameOf(function), line,
                                !file.ends_with(".py") || file.starts_with("/lib"), kind});
    return id;
  }

  StackId WaitingStack(const MadeUpRank& rank) {
    const StackId line = Push({}, rank.file, "train", 30);
    if (rank.wait == MadeUpWait::kGpuSync || rank.wait == MadeUpWait::kNcclKernel)
      return Push(line, "", "cudaStreamSynchronize", 0, FrameKind::kNative);
    const StackId engine = Push(line, "/lib/torch/autograd/graph.py", "_engine_run_backward", 1);
    if (rank.wait == MadeUpWait::kUnreadReducer) return engine;
    return Push(engine, "", "c10d::Reducer::finalize_backward", 0, FrameKind::kNative);
  }

  void AddRank(const MadeUpRank& rank) {
    const ThreadId thread = rank.thread;
    const StackId work = Push(Push({}, rank.file, "train", 10), "", "aten::mm", 0, FrameKind::kOp);
    const StackId extra = Push({}, rank.file, "train", 20);
    const StackId wait = WaitingStack(rank);
    std::mt19937 job(rank.seed);
    std::mt19937 own(rank.rank.index.value_or(0) + thread.tid);
    Nanos begin = rank.clock + kSecond;
    Nanos woke = begin;
    for (int step = 0; step < rank.first_step + rank.steps; ++step) {
      const bool is_slow = step < rank.slow_until;
      const Nanos busy = rank.work + static_cast<Nanos>(job() % (rank.variation + 1));
      const Nanos more = is_slow ? rank.extra : 0;
      const Nanos end = begin + busy + (is_slow ? rank.slowest_extra : 0) + 2 * kMillisecond;
      const Nanos started = std::exchange(woke, end + static_cast<Nanos>(own() % (rank.noise + 1)));
      const Nanos arrived = std::exchange(begin, end) + busy + more;
      if (step < rank.first_step) continue;
      if (step == rank.first_step) {
        builder_.Consume(ProcessStart{started, thread.process, thread.tid, "python", rank.rank});
        builder_.Consume(SourceChange{started, thread.process, Source::kOps, !rank.is_in_windows});
      }
      const Nanos on_host = rank.extra_is_a_kernel ? 0 : more;
      const Nanos queued = std::min(rank.queued, on_host);
      const Nanos worked = arrived - more;
      builder_.Consume(Sample{worked, thread, worked - started, 0, 0, 0, 0, work});
      builder_.Consume(Sample{worked + on_host, thread, on_host - queued, queued, 0, 0, 0, extra});
      builder_.Consume(Sample{woke, thread, 0, 0, 0, woke - worked - on_host, 0, wait});
      if (rank.wait == MadeUpWait::kNcclKernel) {
        builder_.Consume(GpuWork{started, thread.process, worked - started, NameOf("gemm")});
        builder_.Consume(GpuWork{worked, thread.process, more - on_host, NameOf("sort")});
        builder_.Consume(GpuWork{arrived, thread.process, woke - arrived, NameOf("ncclDevKernel")});
      }
      EndStep(rank, woke + 1);
    }
    builder_.Consume(ProcessEnd{woke + 2, thread.process});
  }

  void EndStep(const MadeUpRank& rank, Nanos time) {
    const NameId marker = NameOf("Optimizer.step#SGD.step");
    if (rank.is_in_windows)
      return builder_.Consume(Beat{time, rank.thread, StepSource::kOptimizer, marker});
    builder_.Consume(OpEnter{time, rank.thread, NameOf("aten::mm")});
    builder_.Consume(OpExit{time, rank.thread});
    builder_.Consume(
        OpEnter{.time = time, .thread = rank.thread, .name = marker, .kind = OpKind::kLabel});
    builder_.Consume(OpExit{time, rank.thread});
  }

  ReportBuilder builder_;
  std::map<std::string, NameId> names_;
  uint32_t frames_ = 0;
};

Report ReportRankByRank(const std::vector<MadeUpRank>& ranks) {
  ReportMerger merger;
  for (size_t i = 0; i < ranks.size(); ++i)
    EXPECT_TRUE(merger.Add(i, "file" + std::to_string(i), MadeUpCapture({ranks[i]}).Build()).ok());
  return std::move(merger).Finish();
}

// With no kind if there is none.
Finding StragglerIn(const Report& report) {
  const auto found = std::ranges::find(report.findings, kStragglerKind, &Finding::kind);
  return found != report.findings.end() ? *found : Finding{};
}

// Rank 1 is slow, has other clocks, and was captured from 17 steps later.
std::vector<MadeUpRank> SlowPair(MadeUpWait wait = MadeUpWait::kReducer) {
  std::vector<MadeUpRank> ranks = {RankOfJob(0), RankOfJob(1, 20 * kMillisecond)};
  ranks[1].first_step = 17;
  ranks[1].clock = 5000 * kSecond;
  ranks[1].wall_error = 3 * kSecond;
  ranks[0].wait = ranks[1].wait = wait;
  return ranks;
}

TEST(Ranks, AreLinedUpAndTheSlowOneIsNamedHoweverTheyWait) {
  for (const MadeUpWait wait : {MadeUpWait::kReducer, MadeUpWait::kUnreadReducer,
                                MadeUpWait::kNcclKernel, MadeUpWait::kGpuSync}) {
    for (const bool in_windows : {false, true}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(wait) << in_windows);
      std::vector<MadeUpRank> ranks = SlowPair(wait);
      ranks[0].is_in_windows = ranks[1].is_in_windows = in_windows;
      const Report report = ReportRankByRank(ranks);
      const RankRow& slow = report.ranks.rows.at(1);
      EXPECT_LE(std::abs(slow.offset + 5000 * kSecond), 200 * kMicrosecond);
      EXPECT_LE(std::abs(slow.clock_error - 3 * kSecond), 200 * kMicrosecond);
      EXPECT_EQ(slow.step_shift, 17U);
      const Finding finding = StragglerIn(report);
      EXPECT_EQ(finding.rank, 1U);
      EXPECT_EQ(finding.location, "/job/train.py:20");
      EXPECT_NEAR(finding.share * static_cast<double>(slow.mean_step), 20e6, 1e6);
      EXPECT_THAT(finding.summary, HasSubstr("running Python"));
    }
  }
}

TEST(Ranks, ASlowGpuIsNamedWithItsKernel) {
  std::vector<MadeUpRank> ranks = SlowPair(MadeUpWait::kNcclKernel);
  ranks[1].extra_is_a_kernel = true;
  EXPECT_THAT(StragglerIn(ReportRankByRank(ranks)).summary,
              testing::AllOf(HasSubstr("Rank 1"), HasSubstr("running kernels, in sort")));
}

TEST(Ranks, QueueingIsBlamedOnlyIfTheWorkIsEqual) {
  std::vector<MadeUpRank> ranks = SlowPair();
  ranks[0].work = ranks[1].work = kMillisecond;
  ranks[0].variation = ranks[1].variation = kMillisecond;
  ranks[1].queued = 13 * kMillisecond;
  EXPECT_EQ(StragglerIn(ReportRankByRank(ranks)).location, "/job/train.py:20");
  ranks[1].queued = ranks[1].extra;
  EXPECT_THAT(StragglerIn(ReportRankByRank(ranks)).summary, HasSubstr("queued for a processor"));
}

TEST(Ranks, TheSameLineInAnotherFolderIsNoExtraWork) {
  std::vector<MadeUpRank> ranks = SlowPair();
  ranks[1].file = "/scratch/7/train.py";
  EXPECT_EQ(StragglerIn(ReportRankByRank(ranks)).location, "/scratch/7/train.py:20");
}

TEST(Ranks, ThatAllWaitAlikeHaveNoStraggler) {
  const Report report = ReportRankByRank({RankOfJob(0), RankOfJob(1, 2 * kMillisecond)});
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.coverage.warnings, IsEmpty());
}

TEST(Ranks, AreComparedOnlyWhereBothWereCaptured) {
  // Rank 0 waited for a third rank, before the capture of rank 1 began.
  std::vector<MadeUpRank> ranks = {RankOfJob(0, 0, 3), RankOfJob(1, 0, 3)};
  for (MadeUpRank& rank : ranks) {
    rank.slowest_extra = 40 * kMillisecond;
    rank.slow_until = 25;
  }
  ranks[1].first_step = 25;
  const Report report = ReportRankByRank(ranks);
  EXPECT_EQ(report.ranks.rows.at(1).step_shift, 25U);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(FormatReportTable(report, {}, 200), HasSubstr("Ranks: 2 of 3"));
}

TEST(Ranks, AreLinedUpRightlyOrNotAtAll) {
  int lined_up = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    std::vector<MadeUpRank> ranks = SlowPair();
    for (MadeUpRank& rank : ranks) {
      rank.seed = seed;
      rank.variation = seed % 6 * 600 * kMicrosecond;
      rank.steps = 25 + static_cast<int>(seed % 7) * 10;
    }
    const RankRow slow = ReportRankByRank(ranks).ranks.rows.at(1);
    if (slow.alignment == Alignment::kNone) continue;
    ++lined_up;
    EXPECT_EQ(slow.step_shift, 17U) << seed;
  }
  EXPECT_GT(lined_up, 60);
}

TEST(Ranks, CapturedOneAfterTheOtherGoByAverages) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    std::vector<MadeUpRank> ranks = SlowPair();
    ranks[0].seed = ranks[1].seed = seed;
    ranks[1].first_step = 100;
    const Report report = ReportRankByRank(ranks);
    EXPECT_EQ(report.ranks.rows.at(1).alignment, Alignment::kNone) << seed;
    EXPECT_THAT(report.coverage.warnings, ElementsAre(HasSubstr("No collectives of rank 1")));
    EXPECT_THAT(StragglerIn(report).evidence, Contains(HasSubstr("goes by averages")));
  }
}

TEST(Ranks, OfAnotherJobAreNotCompared) {
  for (const bool has_other_program : {false, true}) {
    std::vector<MadeUpRank> ranks = SlowPair();
    ranks[1].seed = 2;
    if (has_other_program) ranks[1].file = "/job/serve.py";
    if (!has_other_program) ranks[1].work *= 3;
    const Report report = ReportRankByRank(ranks);
    EXPECT_THAT(report.findings, IsEmpty());
    EXPECT_THAT(report.coverage.warnings, ElementsAre(HasSubstr("seems another job")));
  }
}

TEST(Ranks, OfJobsOfDifferentSizesAreRefused) {
  ReportMerger merger;
  ASSERT_TRUE(merger.Add(0, "a", MadeUpCapture({RankOfJob(0)}).Build()).ok());
  EXPECT_EQ(CauseOf(merger.Add(1, "b", MadeUpCapture({RankOfJob(1, 0, 8)}).Build())),
            "a is of a job of 2 ranks, and b of one of 8");
}

TEST(Ranks, ACaptureWithNoneIsSummedAndWarnedOf) {
  ReportMerger merger;
  const Report plain = ReportOf(Recording({Enter(0, kAddmm), Exit(5)}));
  EXPECT_THAT(plain.ranks.rows, IsEmpty());
  ASSERT_TRUE(merger.Add(0, "a", plain).ok());
  ASSERT_TRUE(merger.Add(1, "b", plain).ok());
  const Report report = std::move(merger).Finish();
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 2U);
  EXPECT_THAT(report.coverage.warnings, ElementsAre(HasSubstr("a and 1 more: No process has")));
}

TEST(Ranks, TheSlowestOfManyIsFoundAndShown) {
  std::vector<MadeUpRank> ranks;
  for (uint32_t i = 0; i < 40; ++i) {
    ranks.push_back(RankOfJob(i, (i == 37 ? 20 : i >= 24 ? 16 : 0) * kMillisecond, 40));
    ranks.back().first_step = static_cast<int>((i + 5) % 9);
    ranks.back().clock = i * kSecond;
  }
  ranks[0].seed = 2;  // The first cannot be lined up with any other.
  const Report report = ReportRankByRank(ranks);
  for (uint32_t i = 1; i < 40; ++i) EXPECT_EQ(report.ranks.rows.at(i).step_shift, (i + 5) % 9);
  EXPECT_EQ(StragglerIn(report).rank, 37U);
  EXPECT_THAT(StragglerIn(report).evidence, Contains(HasSubstr("15 more ranks")));
  const std::string table = FormatReportTable(report, {.rows = 25}, 200);
  EXPECT_THAT(table, HasSubstr("24 more ranks"));
  EXPECT_THAT(table, HasSubstr("  37  node"));
}

std::vector<MadeUpRank> SlowPairOnOneMachine() {
  std::vector<MadeUpRank> ranks = SlowPair();
  ranks[1].clock = 0;
  ranks[1].thread = {ProcessId{2}, 200};
  return ranks;
}

TEST(Ranks, OfOneCaptureAreComparedToo) {
  const Report report = MadeUpCapture(SlowPairOnOneMachine()).Build();
  EXPECT_EQ(StragglerIn(report).pid, 200U);
  EXPECT_EQ(report.ranks.rows.at(1).step_shift, 17U);
}

TEST(Ranks, WithNoNumbersOfTheirOwnGoByPid) {
  // As mp.spawn's are, alone and under srun.
  for (const Rank& rank : {Rank{}, Rank{RankSource::kSlurm, 3, 4, 0, true}}) {
    std::vector<MadeUpRank> ranks = SlowPairOnOneMachine();
    ranks[0].rank = ranks[1].rank = rank;
    const Report report = MadeUpCapture(ranks).Build();
    EXPECT_TRUE(report.ranks.is_numbered_by_order);
    EXPECT_EQ(report.ranks.world_size, 2U);
    EXPECT_EQ(StragglerIn(report).rank, 1U);
  }
}

TEST(Ranks, OfTwoJobsOnAMachineAreNotCompared) {
  std::vector<MadeUpRank> ranks = SlowPairOnOneMachine();
  ranks.push_back(ranks[0]);
  ranks[2].thread = {ProcessId{3}, 300};
  const Report report = MadeUpCapture(ranks).Build();
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.coverage.warnings, ElementsAre(HasSubstr("several jobs")));
}

TEST(Ranks, WithNoNumbersAndOtherProgramsAreNotCompared) {
  std::vector<MadeUpRank> ranks = SlowPairOnOneMachine();
  ranks[0].rank = ranks[1].rank = {};
  ranks[1].file = "/other/serve.py";
  EXPECT_THAT(MadeUpCapture(ranks).Build().findings, IsEmpty());
}

TEST(Ranks, OneThatHangsIsKnownByItsThreads) {
  const NameId file{10};
  const Sample asleep{.time = kSecond, .thread = kMain, .blocked = kSecond, .stack = StackId{1}};
  std::vector<Record> events = {Name{file, "train.py"}, StackFrame{StackId{1}, {}, file, file, 7},
                                asleep};
  EXPECT_THAT(ReportOf(Recording(events, kSecond)).ranks.rows, IsEmpty());
  events.emplace_back(ThreadName{kWorker, "pt_gloo_runloop"});
  EXPECT_EQ(ReportOf(Recording(events, kSecond)).ranks.rows.at(0).own[Activity::kBlocked], kSecond);
}

TEST(SlicedTimes, SumsAnyStretchOfALongTime) {
  SlicedTimes times;
  for (Nanos second = 0; second < 10'000; ++second)
    times.Add(second < 5000 ? 0 : 1, {second * kSecond, (second + 1) * kSecond}, kMillisecond);
  EXPECT_LE(std::abs(times.Sum(times.span()).at(0) - 5 * kSecond), kMicrosecond);
  const std::map<uint32_t, Nanos> late = times.Sum({7000 * kSecond, 9000 * kSecond});
  EXPECT_FALSE(late.contains(0));
  EXPECT_LE(std::abs(late.at(1) - 2 * kSecond), kMicrosecond);
}

}  // namespace
}  // namespace torchtrace
