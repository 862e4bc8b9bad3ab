#include "record/window_aim.h"

#include <algorithm>
#include <utility>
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

void WindowAim::OnOpened(Nanos began, Nanos now) {
  attaching_ = now - began;
  opened_at_ = now;
  waited_ = 0;
}

void WindowAim::OnClosed(Nanos time, Rhythm rhythm) {
  const Nanos reached = time - rhythm.last_beat;
  const bool fell_short = was_aimed_ && time - opened_at_ < rhythm.step;
  phase_ = fell_short && reached > phase_ && reached < rhythm.step ? reached : 0;
}

}  // namespace torchtrace
