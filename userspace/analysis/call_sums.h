// Sums of calls by any key. A process's are held apart until it ends, since only then is it known
// how far they must be scaled up.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"

namespace torchtrace {

// `time` is for the times of the host, and `calls` for all else.
Usage ScaledUsage(const Usage& usage, double calls, double time);

struct CallSums {
  NameId name = NameId::kNone;
  uint64_t count = 0;
  uint64_t exceptions = 0;
  Usage total;
  Usage self;
  Nanos pool_time = 0;      // What OpenMP's other threads ran for it, by samples.
  bool is_sampled = false;  // Some of the time is of calls that were not counted.

  CallSums& operator+=(const CallSums& other);
  void AddUsage(const Call& call) {
    name = call.enter.name;
    total += call.total * call.enter.weight;
    self += call.self * call.enter.weight;
  }
};

// How the sums of one name are scaled, and which come from samples alone.
class NameScaling {
 public:
  struct Times {
    double self = 0;
    double total = 0;
  };
  using TimesByName = absl::flat_hash_map<NameId, Times>;

  // `traced` are the calls to be scaled, and `sampled` the ops of the samples between windows.
  NameScaling(const Scaling& scaling, TimesByName traced, TimesByName sampled,
              const Definitions& definitions);

  CallSums Apply(CallSums sums) const;
  bool IsTraced(NameId name) const { return traced_.contains(name); }
  bool NeedsSamples(NameId name) const;

 private:
  void LeaveOutSampledRows();
  bool SamplesDisagree() const;
  bool IsUnnamed(NameId name) const;

  Scaling scaling_;
  TimesByName traced_;
  TimesByName sampled_;
  const Definitions& definitions_;
  bool goes_by_name_ = false;
  double weight_of_samples_ = 0;  // In the time of an op that both windows and samples saw.
};

template <typename Key>
class ScaledSums {
 public:
  using Table = absl::flat_hash_map<Key, CallSums>;

  ScaledSums() = default;
  ScaledSums(const ScaledSums&) = delete;
  ScaledSums& operator=(const ScaledSums&) = delete;

  CallSums& OfCall(ProcessId process, const Key& key) { return ProcessOf(process).pending[key]; }
  // For more usage of a call that began at `time`, and has been added.
  CallSums& OfEarlierCall(ProcessId id, Nanos time, const Key& key) {
    Process& process = ProcessOf(id);
    if (time >= process.pending_since) return process.pending[key];
    const bool is_whole =
        std::any_of(process.whole_spans.rbegin(), process.whole_spans.rend(),
                    [&](Range span) { return span.first <= time && time < span.second; });
    return (is_whole ? process.whole : process.loose)[key];
  }
  CallSums& OfSample(ProcessId process, const Key& key) { return ProcessOf(process).sampled[key]; }
  // What needs no scaling.
  CallSums& Directly(const Key& key) { return result_[key]; }

  void EndStretch(ProcessId id, Nanos time, Stretch stretch) {
    constexpr size_t kRememberedSpans = 32;
    Process& process = ProcessOf(id);
    const Nanos begin = std::exchange(process.pending_since, time);
    Drain(process.pending, stretch == Stretch::kWholeStep ? process.whole : process.loose);
    if (stretch == Stretch::kNewKindOfStep) Drain(process.whole, process.loose);
    std::deque<Range>& spans = process.whole_spans;
    if (stretch != Stretch::kWholeStep) return;
    if (spans.empty() || spans.back().second != begin) spans.emplace_back(begin, time);
    spans.back().second = time;
    if (spans.size() > kRememberedSpans) spans.pop_front();
  }

  // Returns the self time that it has added.
  Nanos Conclude(ProcessId id, const Scaling& scaling, const Definitions& definitions) {
    Process& process = ProcessOf(id);
    Drain(process.pending, process.loose);
    if (scaling.method != Scaling::Method::kBySteps) Drain(process.loose, process.whole);
    const NameScaling names(scaling, TimesOf(process.whole), TimesOf(process.sampled), definitions);
    Nanos time = 0;
    const auto add = [&](const Key& key, const CallSums& sums) {
      result_[key] += sums;
      time = SaturatingAdd(time, sums.self.time);
    };
    for (const auto& [key, sums] : process.whole) add(key, names.Apply(sums));
    const Nanos in_steps = time;
    for (const auto& [key, sums] : process.loose) {
      // Such as a script's set-up. What is left of a step's calls is far less.
      const bool is_other_work = !process.whole.contains(key) && sums.total.time > in_steps / 20;
      if (!names.IsTraced(sums.name) || is_other_work) add(key, sums);
    }
    for (const auto& [key, sums] : process.sampled) {
      if (names.NeedsSamples(sums.name)) add(key, sums);
    }
    Forget(id);
    return time;
  }
  void Forget(ProcessId id) {
    processes_.erase(id);
    last_ = nullptr;
  }

  // Of the processes that have been concluded.
  const Table& result() const { return result_; }

 private:
  using Range = std::pair<Nanos, Nanos>;
  struct Process {
    Table pending;
    Table whole;
    Table loose;
    Table sampled;
    Nanos pending_since = 0;
    std::deque<Range> whole_spans;
  };

  Process& ProcessOf(ProcessId id) {
    if (last_ == nullptr || last_->first != id) last_ = &*processes_.try_emplace(id).first;
    return last_->second;
  }
  static void Drain(Table& from, Table& to) {
    for (const auto& [key, sums] : from) to[key] += sums;
    from.erase(from.begin(), from.end());
  }
  static NameScaling::TimesByName TimesOf(const Table& table) {
    // Whole numbers add up the same in any order.
    absl::flat_hash_map<NameId, CallSums> by_name;
    for (const auto& [key, sums] : table) by_name[sums.name] += sums;
    NameScaling::TimesByName times;
    for (const auto& [name, sums] : by_name)
      times[name] = {static_cast<double>(sums.self.time), static_cast<double>(sums.total.time)};
    return times;
  }

  std::map<ProcessId, Process> processes_;
  std::pair<const ProcessId, Process>* last_ = nullptr;
  Table result_;
};

}  // namespace torchtrace
