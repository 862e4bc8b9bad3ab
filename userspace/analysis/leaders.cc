#include "analysis/leaders.h"

#include <algorithm>
#include <functional>

namespace torchtrace {

void Leaders::Add(NameId name, Nanos now, Nanos amount) {
  constexpr Nanos kHalfLife = 60 * kSecond;
  constexpr size_t kMostNames = 4096;
  if (now - halved_at_ >= kHalfLife) {
    halved_at_ = now;
    for (auto& [other, entry] : entries_) entry.recent /= 2;
  }
  if (entries_.size() == kMostNames && !entries_.contains(name)) return;
  Entry& entry = entries_[name];
  entry.total += amount;
  entry.recent += amount;
}

std::vector<std::pair<NameId, Nanos>> Leaders::Show() {
  std::vector<std::pair<Nanos, NameId>> ranking;
  ranking.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) ranking.emplace_back(entry.recent, name);
  std::sort(ranking.begin(), ranking.end(), std::greater<>());
  std::vector<std::pair<NameId, Nanos>> shown;
  for (const auto& [recent, name] : ranking) {
    if (shown.size() == kShownAtOnce) break;
    Entry& entry = entries_[name];
    if (!entry.was_shown && shown_count_ == kEverShown) continue;
    if (!std::exchange(entry.was_shown, true)) ++shown_count_;
    shown.emplace_back(name, entry.total);
  }
  return shown;
}

}  // namespace torchtrace
