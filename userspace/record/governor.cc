#include "record/governor.h"

#include <algorithm>
#include <cmath>

#include "base/saturating.h"

namespace torchtrace {
namespace {

// The rest covers the error of the estimates, and the time that probes take to come out.
constexpr double kUsedShareOfBudget = 0.7;

// More windows see more of the job's phases, and spend more on attaching.
constexpr Nanos kMostWindowsInASpan = 3;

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

double Governor::Account::stretch() const {
  constexpr double kOneSample = 5.0 * kMillisecond;
  constexpr double kMostStretch = 8;
  return std::clamp((runnable + kOneSample) / (running + kOneSample), 1.0, kMostStretch);
}

Nanos Governor::Account::CostOfHits(Nanos metered) const {
  return Scaled(metered, step.factor * stretch());
}

// Much of it is interrupts, which a thread that has no processor is spared.
Nanos Governor::Account::CostOfAttaching(Nanos unstretched) const {
  return Scaled(unstretched, std::min(stretch(), 2.0));
}

void Governor::AddToWindow(Account& account, Nanos now, Nanos cost) {
  account.windows.Add(now, cost);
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

// What goes on between windows must be paid for after one too, even if it has not yet begun.
Nanos Governor::ForWindows(Account& account, Nanos now) {
  // The rest of the tracer's own time comes out of the margin, or it would leave no window at all.
  return allowance_ - std::max(account.background.Sum(now), allowance_ / 10) -
         std::min(tracer_.Sum(now), allowance_ / 3);
}

Nanos Governor::RoomOf(Account& account, Nanos now, bool is_shared) {
  return ForWindows(account, now) -
         std::max(account.windows.Sum(now), is_shared ? shared_.Sum(now) : 0);
}

Governor::Verdict Governor::Charge(ProcessId process, Nanos now, Reading reading) {
  Account& account = AccountOf(process);
  const Reading before = std::exchange(account.reading, reading);
  const auto runnable = static_cast<double>(reading.runnable - before.runnable);
  const double kept = std::exp(-runnable / kSecond);
  account.running = kept * account.running + static_cast<double>(reading.running - before.running);
  account.runnable = kept * account.runnable + runnable;
  // Threads that are probed side by side lose no more processor time than has passed.
  const Nanos hits = std::min(account.CostOfHits(reading.probes - before.probes),
                              Scaled(now - std::exchange(account.read_at, now), account.stretch()));
  const Nanos background =
      Scaled(reading.sampling - before.sampling, account.stretch()) + (account.window ? 0 : hits);
  account.background.Add(now, background);
  account.spent += background;
  if (!account.window) return Verdict::kGoOn;
  AddToWindow(account, now, hits);
  Window& window = *account.window;
  window.hits_cost += hits;
  if (reading.beats != before.beats) window.cost_at_beat = window.cost;
  const bool is_heavy = IsHeavy(account, now);
  if (is_heavy) shared_.Add(now, window.cost - std::exchange(window.shared_cost, window.cost));
  Nanos room = RoomOf(account, now, is_heavy);
  if (room <= 0) return Verdict::kClose;
  // With no steps to check the estimates by, they get a wider margin.
  if (reading.beats == window.first_beat)
    return is_heavy && window.cost > allowance_ * 2 / 3 ? Verdict::kClose : Verdict::kGoOn;
  if (is_heavy) room = std::min(room, window.limit - window.cost);
  const Nanos step = account.CostOfHits(account.step.metered);
  const Nanos rest_of_step = std::max<Nanos>(step - (window.cost - window.cost_at_beat), 0);
  return room >= rest_of_step + step ? Verdict::kGoOn : Verdict::kCloseAtBeat;
}

void Governor::ChargeAll(Nanos now, Nanos cost) {
  tracer_.Add(now, cost);
  for (auto& [id, account] : accounts_) account.spent += cost;
}

// A smaller one would go mostly on attaching, or hold no whole step.
Nanos Governor::LeastWindow(Account& account, Nanos now, Nanos cost) {
  const Nanos nearly_all = ForWindows(account, now) * 9 / 10;
  if (account.step.metered == 0) return nearly_all;
  return std::min(std::max(2 * cost + 2 * account.CostOfHits(account.step.metered),
                           nearly_all / kMostWindowsInASpan),
                  nearly_all);
}

bool Governor::MayOpen(ProcessId process, Nanos now, Nanos cost) {
  Account& account = AccountOf(process);
  if (now < account.rests_until) return false;
  cost = account.CostOfAttaching(cost);
  // Nobody waits for one that could never pay.
  if (ForWindows(account, now) > 2 * cost) account.asked_at = now;
  const Nanos room = RoomOf(account, now, true);
  if (!account.closed_at) return room > 2 * cost || cost == 0;
  for (const auto& [id, other] : accounts_) {
    const bool is_ahead =
        !other.window && other.asked_at > now - kPatience && other.closed_at < account.closed_at;
    const bool has_just_opened =
        other.window && other.closed_at && now - other.window->opened < kPatience;
    if (is_ahead || has_just_opened || IsHeavy(other, now)) return false;
  }
  return room > 2 * cost && room >= LeastWindow(account, now, cost);
}

void Governor::OnOpened(ProcessId process, Nanos now, Nanos cost) {
  Account& account = AccountOf(process);
  cost = account.CostOfAttaching(cost);
  const Nanos all = ForWindows(account, now);
  // The first comes before anything is known of what the probes cost this job.
  const Nanos parts =
      account.closed_at ? all / std::max<Nanos>(LeastWindow(account, now, cost), 1) : 2;
  account.window = {.opened = now,
                    .limit = all / std::clamp<Nanos>(parts, 1, kMostWindowsInASpan),
                    .first_beat = account.reading.beats};
  AddToWindow(account, now, cost);
}

void Governor::OnClosed(ProcessId process, Nanos now) {
  Account& account = AccountOf(process);
  // Windows are spread evenly over the time.
  if (const std::optional<Window> window = std::exchange(account.window, std::nullopt)) {
    const double share = static_cast<double>(window->cost) / static_cast<double>(allowance_ + 1);
    account.rests_until = window->opened + Scaled(span_, std::min(share, 1.0));
  }
  account.closed_at = now;
}

bool Governor::Spend(ProcessId process, Nanos now, Nanos cost, bool optional) {
  Account& account = AccountOf(process);
  cost = account.CostOfAttaching(cost);
  const auto waits = [&](const auto& other) {
    return !other.second.window && other.second.asked_at > now - kPatience;
  };
  if (optional && std::any_of(accounts_.begin(), accounts_.end(), waits)) return false;
  // Room is left for the hits.
  if (optional && (IsHeavy(account, now) || RoomOf(account, now, true) - cost < allowance_ * 2 / 5))
    return false;
  AddToWindow(account, now, cost);
  if (optional) shared_.Add(now, cost);
  if (optional && account.window) account.window->cost -= cost;
  return true;
}

Nanos Governor::TimeToNextReading(Nanos now) {
  Nanos time = 50 * kMillisecond;
  for (auto& [id, account] : accounts_) {
    if (!account.window) continue;
    // It cannot cost more than the time that passes, stretched.
    const Nanos room = RoomOf(account, now, IsHeavy(account, now));
    time = std::min(
        {time, Scaled(std::max<Nanos>(room, 0), 0.25 / account.stretch()), allowance_ / 10});
  }
  return std::max(time, kMillisecond);
}

}  // namespace torchtrace
