#include "record/governor.h"

#include <algorithm>

#include "base/saturating.h"

namespace torchtrace {
namespace {

// The rest covers the error of the estimates, and the time that probes take to come out.
constexpr double kUsedShareOfBudget = 0.7;

constexpr Nanos kPatience = 100 * kMillisecond;  // One that has not asked since is not waiting.

}  // namespace

void RecentCosts::Add(Nanos now, Nanos cost) {
  constexpr Nanos kGrain = 20 * kMillisecond;
  if (costs_.empty() || now > costs_.back().first) costs_.emplace_back(now + kGrain, 0);
  costs_.back().second += cost;
  sum_ += cost;
}

Nanos RecentCosts::Sum(Nanos now) {
  for (; !costs_.empty() && costs_.front().first + span_ < now; costs_.pop_front())
    sum_ -= costs_.front().second;
  return sum_;
}

Governor::Governor(double budget, Nanos span)
    : budget_(budget),
      span_(span),
      allowance_(Scaled(span, kUsedShareOfBudget * budget / (1 + budget))) {}

void Governor::Add(Account& account, Nanos now, Nanos cost) {
  account.costs.Add(now, cost);
  account.spent += cost;
  if (account.window) account.window->cost += cost;
}

// Its window is young, and costs more than could be kept up. An older one has shown that it is
// light.
bool Governor::IsHeavy(const Account& account, Nanos now) const {
  if (!account.window) return false;
  const Nanos age = now - account.window->opened;
  return age < span_ && account.window->hits_cost > std::max(Scaled(age, budget_), allowance_ / 20);
}

Nanos Governor::RoomOf(Account& account, Nanos now) {
  const Nanos own = allowance_ - account.costs.Sum(now);
  if (!account.window || !IsHeavy(account, now)) return own;
  return std::min(
      {own, allowance_ - shared_.Sum(now), account.window->limit - account.window->cost});
}

Governor::Verdict Governor::Charge(ProcessId process, Nanos now, Reading reading) {
  Account& account = AccountOf(process);
  const Reading before = std::exchange(account.reading, reading);
  // Threads that are probed side by side lose no more than the time that has passed.
  const Nanos hits =
      std::min(Scaled(reading.probes - before.probes, account.step.factor * account.step.stretch),
               now - std::exchange(account.read_at, now));
  Add(account, now, hits + Scaled(reading.sampling - before.sampling, account.step.stretch));
  if (!account.window) return Verdict::kGoOn;
  Window& window = *account.window;
  window.hits_cost += hits;
  if (IsHeavy(account, now))
    shared_.Add(now, window.cost - std::exchange(window.shared_cost, window.cost));
  const Nanos room = RoomOf(account, now);
  if (room <= 0) return Verdict::kClose;
  const bool has_room_for_another = room >= 2 * account.step.whole();
  return has_room_for_another || reading.beats == window.first_beat ? Verdict::kGoOn
                                                                    : Verdict::kCloseAtBeat;
}

// Small windows see more of the job's phases, but each should hold a few whole steps.
Nanos Governor::WantedBy(const Account& account, Nanos cost) const {
  if (!account.closed_at) return allowance_ * 2 / 5;
  if (account.step.metered == 0)
    return account.reading.beats > 0 && !account.has_had_beats ? allowance_ / 3 : allowance_;
  return std::clamp(3 * cost + 4 * account.step.whole(), allowance_ / 3, allowance_);
}

bool Governor::MayOpen(ProcessId process, Nanos now, Nanos cost) {
  Account& account = AccountOf(process);
  account.asked_at = now;
  const Nanos room = allowance_ - std::max(account.costs.Sum(now), shared_.Sum(now));
  if (!account.closed_at) return room > 2 * cost || cost == 0;
  for (const auto& [id, other] : accounts_) {
    const bool is_ahead = !other.window && other.asked_at > now - kPatience && other.closed_at &&
                          other.closed_at < account.closed_at;
    const bool has_just_opened =
        other.window && other.closed_at && now - other.window->opened < kPatience;
    if (is_ahead || has_just_opened || IsHeavy(other, now)) return false;
  }
  // Sampling always takes a part, so the most that there can be may be less than is wanted.
  const bool is_rested = now - *account.closed_at > span_ && shared_.Sum(now) == 0;
  if (is_rested && room <= 2 * cost) account.closed_at = now;  // It gives up its turn.
  return room > 2 * cost && (is_rested || room >= WantedBy(account, cost));
}

void Governor::OnOpened(ProcessId process, Nanos now, Nanos cost) {
  Account& account = AccountOf(process);
  account.window = {
      .opened = now, .limit = WantedBy(account, cost), .first_beat = account.reading.beats};
  account.has_had_beats = account.reading.beats > 0;
  Add(account, now, cost);
}

void Governor::OnClosed(ProcessId process, Nanos now) {
  Account& account = AccountOf(process);
  account.window.reset();
  account.closed_at = now;
}

bool Governor::Spend(ProcessId process, Nanos now, Nanos cost, bool optional) {
  Account& account = AccountOf(process);
  const auto waits = [&](const auto& other) {
    return !other.second.window && other.second.asked_at > now - kPatience;
  };
  if (optional && std::any_of(accounts_.begin(), accounts_.end(), waits)) return false;
  // Half is left for the hits.
  if (optional && (IsHeavy(account, now) ||
                   std::max(account.costs.Sum(now), shared_.Sum(now)) + cost > allowance_ / 2))
    return false;
  Add(account, now, cost);
  if (optional) shared_.Add(now, cost);
  if (optional && account.window) account.window->cost -= cost;
  return true;
}

Nanos Governor::TimeToNextReading(Nanos now) {
  Nanos time = 50 * kMillisecond;
  for (auto& [id, account] : accounts_) {
    // It cannot cost more than the time that passes.
    if (account.window) time = std::min({time, RoomOf(account, now) / 4, allowance_ / 10});
  }
  return std::max(time, kMillisecond);
}

}  // namespace torchtrace
