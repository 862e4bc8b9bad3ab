// Properties of the op tree and of the memory accounting, over random jobs whose events are lost in
// bursts and whose threads' times are out of order.
#include <map>
#include <random>

#include "analysis/memory_report.h"
#include "record/event_translator.h"
#include "support.h"

namespace torchtrace {
namespace {

// Plays a job to a translator, and keeps its own account of what a right result would be.
class RandomJob {
 public:
  static constexpr uint32_t kDepth = 5;
  static constexpr Nanos kSkew = 40;  // An event's time is up to this much before its place.

  struct Truth {
    uint64_t count = 0;
    Nanos time = 0;
    uint64_t self_bytes = 0;
    uint64_t total_bytes = 0;
  };

  RandomJob(uint32_t seed, bool loses) : random_(seed) {
    out_.Consume(CaptureInfo{});
    out_.Consume(ProcessStart{0, kProcess, 100});
    for (uint32_t depth = 0; depth < kDepth; ++depth)
      calls_.Add({names_.Intern(NameAt(depth)), {.kind = kCallOp}});
    translator_.Describe(kProcess, {});
    translator_.Admit(kProcess, 0);
    translator_.Of(kProcess).OnAllocatorProbed(0);
    translator_.Of(kProcess).storages().DeclareEmpty(0);
    for (int event = 0; event < 300; ++event) {
      if (loses && (event == 150 || Below(100) == 0)) to_lose_ = 1 + Below(20);
      Act(Below(threads_.size()));
    }
    to_lose_ = 0;
    Allocate(0);  // It tells of the last loss.
    out_.Consume(ProcessEnd{now_, kProcess});
    out_.Consume(CaptureEnd{now_});
  }

  static std::string NameAt(size_t depth) { return "aten::depth" + std::to_string(depth); }
  const std::vector<Record>& records() const { return out_.records; }

  uint32_t lost = 0;
  // Of the calls during which nothing was lost.
  std::array<Truth, kDepth> seen_whole;
  uint64_t peak_bytes = 0;
  std::map<uint64_t, uint64_t> live;             // Bytes by address.
  std::map<uint64_t, uint64_t> live_since_loss;  // Those made since the last loss.

 private:
  struct Frame {
    Nanos start = 0;
    uint32_t lost_before = 0;
    uint64_t self_bytes = 0;
    uint64_t total_bytes = 0;
  };
  struct Thread {
    Nanos time = 0;
    std::vector<Frame> frames;
  };

  size_t Below(size_t limit) { return random_() % limit; }

  void Act(size_t thread) {
    const size_t depth = threads_[thread].frames.size();
    const size_t choice = Below(4);
    if (choice == 0 && depth < kDepth) return EnterOp(thread);
    if (choice <= 1 && depth > 0) return LeaveOp(thread);
    if (choice == 2 && !live.empty()) return FreeAny(thread);
    Allocate(thread);
  }

  void EnterOp(size_t thread) {
    std::vector<Frame>& frames = threads_[thread].frames;
    const uint32_t lost_before = lost;
    SendCall(thread, kEventOpEnter);
    frames.push_back({threads_[thread].time, lost_before});
  }

  void LeaveOp(size_t thread) {
    std::vector<Frame>& frames = threads_[thread].frames;
    const Frame frame = frames.back();
    frames.pop_back();
    SendCall(thread, kEventOpExit);
    if (frame.lost_before != lost) return;
    Truth& truth = seen_whole.at(frames.size());
    ++truth.count;
    truth.time += threads_[thread].time - frame.start;
    truth.self_bytes += frame.self_bytes;
    truth.total_bytes += frame.total_bytes;
  }

  // At the lowest free address, so that addresses are used again with other sizes.
  void Allocate(size_t thread) {
    uint64_t address = 0x1000;
    while (live.contains(address)) address += 0x1000;
    const uint64_t bytes = live[address] = live_since_loss[address] = 1 + Below(0x1000);
    std::vector<Frame>& frames = threads_[thread].frames;
    for (Frame& frame : frames) frame.total_bytes += bytes;
    if (!frames.empty()) frames.back().self_bytes += bytes;
    uint64_t total = 0;
    for (const auto& block : live) total += block.second;
    peak_bytes = std::max(peak_bytes, total);
    Send(MemoryEvent{Header(thread, kEventTensorAlloc), address, bytes});
  }

  void FreeAny(size_t thread) {
    const uint64_t address = std::next(live.begin(), static_cast<int>(Below(live.size())))->first;
    live.erase(address);
    live_since_loss.erase(address);
    Send(MemoryEvent{Header(thread, kEventTensorFree), address});
  }

  void SendCall(size_t thread, EventKind kind) {
    const auto depth = static_cast<uint32_t>(threads_[thread].frames.size());
    Send(CallEvent{Header(thread, kind), 1000 - 100 * depth, depth + 1});
  }

  EventHeader Header(size_t thread, EventKind kind) {
    Nanos& time = threads_[thread].time;
    now_ += 10;
    time = std::max(time + 1, now_ - static_cast<Nanos>(Below(kSkew)));
    return {static_cast<uint64_t>(time), 1, static_cast<uint32_t>(100 + thread), lost, kind};
  }

  template <typename Event>
  void Send(const Event& event) {
    if (to_lose_ == 0)
      return translator_.Translate({reinterpret_cast<const char*>(&event), sizeof event});
    --to_lose_;
    ++lost;
    live_since_loss.clear();
  }

  std::mt19937 random_;
  std::array<Thread, 3> threads_;
  Nanos now_ = kSkew;
  size_t to_lose_ = 0;
  RecordList out_;
  Interner names_{out_};
  CallTable calls_;
  Notices notices_{out_};
  EventTranslator translator_{out_, names_, calls_, notices_};
};

// The parameter is whether events are lost.
class RandomJobs : public testing::TestWithParam<bool> {
 protected:
  static constexpr uint32_t kJobs = 40;
};

TEST_P(RandomJobs, RowsHoldExactlyTheCallsThatWereSeenWhole) {
  for (uint32_t seed = 0; seed < kJobs; ++seed) {
    SCOPED_TRACE(seed);
    const RandomJob job(seed, GetParam());
    const Report report = ReportOf(job.records());
    EXPECT_EQ(report.coverage.lost_events, job.lost);
    EXPECT_EQ(report.coverage.has_gaps, GetParam());
    for (size_t depth = 0; depth < RandomJob::kDepth; ++depth) {
      const OpRow row = RowOf(report.ops, RandomJob::NameAt(depth));
      const RandomJob::Truth& truth = job.seen_whole.at(depth);
      EXPECT_EQ(row.count, truth.count);
      EXPECT_EQ(row.self.allocated_bytes, truth.self_bytes);
      EXPECT_EQ(row.total.allocated_bytes, truth.total_bytes);
      // No call starts before a loss has ended, which another thread's clock may have timed.
      EXPECT_LE(row.total.time, truth.time);
      EXPECT_GE(row.total.time,
                truth.time - (GetParam() ? static_cast<Nanos>(row.count) * RandomJob::kSkew : 0));
      EXPECT_THAT(row.self.time, testing::AllOf(testing::Ge(0), testing::Le(row.total.time)));
    }
  }
}

TEST_P(RandomJobs, NoStorageOutlivesItsFreeAndAnUncertainPeakIsMarked) {
  for (uint32_t seed = 0; seed < kJobs; ++seed) {
    SCOPED_TRACE(seed);
    const RandomJob job(seed, GetParam());
    const RecordSource source{job.records()};
    const MemoryReport report = *BuildMemoryReport(*SurveyCapture({}, source), source);
    const DeviceMemory& device = report.devices.at(0);
    std::map<uint64_t, uint64_t> at_end;
    for (const TensorLife& life : device.at_end) at_end[life.address] = life.bytes;
    EXPECT_EQ(at_end, job.live_since_loss);
    EXPECT_EQ(device.peak_is_lower_bound, GetParam());
    EXPECT_LE(device.peak().moment.bytes, job.peak_bytes);
    EXPECT_TRUE(device.peak_is_lower_bound || device.peak().moment.bytes == job.peak_bytes);
    for (const TimelinePoint& point : device.timeline)
      ASSERT_EQ(point.bytes.total(), point.moment.bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(LostOrNot, RandomJobs, testing::Bool());

}  // namespace
}  // namespace torchtrace
