// Decides when each process's window of exact tracing opens and closes, so that what tracing costs
// in any span of a few seconds stays within the budget. It knows nothing of probes or clocks.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include "capture/records.h"

namespace torchtrace {

inline constexpr Nanos kBudgetSpan = 3 * kSecond;

// What one step costs under probes, as far as beats have shown it.
struct StepCost {
  Nanos metered = 0;  // 0 if no whole step has been traced.
  // The true cost over the metered, which leaves out what traps do to the job's caches.
  double factor = 1.4;
};

// Costs that count for a span of time.
class RecentCosts {
 public:
  explicit RecentCosts(Nanos span = kBudgetSpan) : span_(span) {}

  void Add(Nanos now, Nanos cost);
  Nanos Sum(Nanos now);

 private:
  Nanos span_;
  std::deque<std::pair<Nanos, Nanos>> costs_;
  Nanos sum_ = 0;
};

class Governor {
 public:
  // Running totals, as in the probes' Meter.
  struct Reading {
    Nanos probes = 0;
    Nanos sampling = 0;  // With the beat.
    uint64_t beats = 0;
    Nanos running = 0;
    Nanos runnable = 0;
  };
  enum class Verdict { kGoOn, kCloseAtBeat, kClose };

  // `budget` is a share of the time, such as 0.05.
  explicit Governor(double budget, Nanos span = kBudgetSpan);

  void Remove(ProcessId process) { accounts_.erase(process); }
  void SetStepCost(ProcessId process, StepCost cost) { AccountOf(process).step = cost; }

  // Charges what has been spent since the last reading. The verdict is on an open window.
  Verdict Charge(ProcessId process, Nanos now, Reading reading);
  // For what the tracer itself has taken from every process.
  void ChargeAll(Nanos now, Nanos cost);
  // `cost` is that of putting the probes in and taking them out. A process that is refused waits
  // its turn, and must keep asking.
  bool MayOpen(ProcessId process, Nanos now, Nanos cost);
  void OnOpened(ProcessId process, Nanos now, Nanos cost);
  void OnClosed(ProcessId process, Nanos now);
  // For more probes in an open window. If they are `optional`, it may refuse.
  bool Spend(ProcessId process, Nanos now, Nanos cost, bool optional);

  // How long the open windows are safe without a reading.
  Nanos TimeToNextReading(Nanos now);
  Nanos TakeSpent(ProcessId process) { return std::exchange(AccountOf(process).spent, 0); }

 private:
  struct Window {
    Nanos opened = 0;
    Nanos limit = 0;  // It ends on the last beat within this cost, but holds a whole step.
    Nanos cost = 0;
    Nanos cost_at_beat = 0;
    Nanos hits_cost = 0;
    Nanos shared_cost = 0;  // The part of `cost` that the whole job has been charged.
    uint64_t first_beat = 0;
  };
  struct Account {
    RecentCosts windows;
    RecentCosts background;  // Samples, and the probes that stay in.
    StepCost step;
    Reading reading;
    Nanos read_at = 0;
    Nanos spent = 0;
    std::optional<Window> window;
    std::optional<Nanos> closed_at;
    std::optional<Nanos> asked_at;
    Nanos rests_until = 0;
    // Of about the last second.
    double running = 0;
    double runnable = 0;

    // The wall time that a unit of the job's processor time takes, if it is queued or throttled.
    double stretch() const;
    Nanos CostOfHits(Nanos metered) const;
    Nanos CostOfAttaching(Nanos unstretched) const;
  };

  Account& AccountOf(ProcessId process) {
    const auto found = accounts_.find(process);
    if (found != accounts_.end()) return found->second;
    return accounts_.emplace(process, Account{RecentCosts(span_), RecentCosts(span_)})
        .first->second;
  }
  static void AddToWindow(Account& account, Nanos now, Nanos cost);
  bool IsHeavy(const Account& account, Nanos now) const;
  Nanos ForWindows(Account& account, Nanos now);
  Nanos RoomOf(Account& account, Nanos now, bool is_shared);
  Nanos LeastWindow(Account& account, Nanos now, Nanos cost);

  double budget_;
  Nanos span_;
  Nanos allowance_;
  // Ranks wait for each other, so what their windows cost at different times adds up.
  RecentCosts shared_{span_};
  RecentCosts tracer_{span_};
  std::map<ProcessId, Account> accounts_;
};

}  // namespace torchtrace
