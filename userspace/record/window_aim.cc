#include "record/window_aim.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include "base/saturating.h"
#include "record/governor.h"

namespace torchtrace {

bool WindowAim::IsDue(Nanos now, Rhythm rhythm) {
  constexpr Nanos kTimeBetweenAsks = 15 * kMillisecond;
  constexpr Nanos kChances = 3;
  const Nanos earliest = attaching_ + kTimeBetweenAsks + rhythm.step / 20;
  waited_ += std::min(now - std::exchange(asked_at_, now), kTimeBetweenAsks);
  was_aimed_ = rhythm.step > 2 * earliest && rhythm.step < kBudgetSpan &&
               now - rhythm.last_beat < 2 * rhythm.step && waited_ < kChances * rhythm.step;
  if (!was_aimed_) return true;
  Nanos until = rhythm.last_beat + phase_ - now;
  if (until < attaching_) until += rhythm.step;
  return until >= attaching_ && until <= earliest;
}

void WindowAim::OnOpened(Nanos began, Nanos now, Rhythm rhythm) {
  beats_at_opening_ = rhythm.beats;
  attaching_ = now - began;
  opened_at_ = now;
  waited_ = 0;
}

void WindowAim::OnClosed(Nanos time, Rhythm rhythm) {
  misses_ = was_aimed_ && rhythm.beats < beats_at_opening_ + 2 ? misses_ + 1 : 0;
  // One that came near may have been unlucky.
  const bool tries_again = misses_ % 2 == 1 && time - opened_at_ > rhythm.step / 2;
  // Multiples of the golden ratio fall evenly, however few they are.
  const double place = std::fmod(static_cast<double>(misses_) * std::numbers::phi, 1.0);
  phase_ = tries_again ? 0 : Scaled(rhythm.step, place);
}

}  // namespace torchtrace
