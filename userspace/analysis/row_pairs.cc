#include "analysis/row_pairs.h"

#include <map>
#include <set>

#include "analysis/line_matcher.h"

namespace torchtrace {
namespace {

using OwnerIds = std::set<uint32_t>;
using OwnerPairs = std::map<uint32_t, uint32_t>;

CodeOutline OutlineOfRows(const CaptureCosts& costs) {
  CodeOutline outline;
  for (const RowCost& cost : costs.rows) {
    std::string_view callee = cost.row.name;
    for (const SourceLine& line : cost.row.stack) {
      outline.Add(line, cost.row.name);
      outline.Add(line, std::exchange(callee, line.function));
    }
  }
  return outline;
}

// Two captures of one run share their IDs. Those of two runs were given out in the same order.
void PairOwners(const OwnerIds& before, const OwnerIds& after, OwnerPairs& pairs) {
  auto next = after.begin();
  for (const uint32_t id : before) {
    while (next != after.end() && before.contains(*next)) ++next;
    if (!after.contains(id) && next != after.end()) pairs[id] = *next++;
  }
}

std::map<uint32_t, OwnerIds> ThreadsOfRows(const CaptureCosts& costs) {
  std::map<uint32_t, OwnerIds> threads;
  for (const RowCost& cost : costs.rows) threads[cost.row.pid].insert(cost.row.tid);
  return threads;
}

OwnerIds ProcessesOfRows(const CaptureCosts& costs) {
  OwnerIds pids;
  for (const RowCost& cost : costs.rows) pids.insert(cost.row.pid);
  return pids;
}

uint32_t FollowOwner(const OwnerPairs& pairs, uint32_t id) {
  const auto found = pairs.find(id);
  return found != pairs.end() ? found->second : id;
}

}  // namespace

std::vector<RowPair> PairRows(const CaptureCosts& before, const CaptureCosts& after) {
  const LineMatcher lines(OutlineOfRows(before), OutlineOfRows(after));
  OwnerPairs pids;
  PairOwners(ProcessesOfRows(before), ProcessesOfRows(after), pids);
  std::map<uint32_t, OwnerPairs> tids;
  std::map<uint32_t, OwnerIds> later_threads = ThreadsOfRows(after);
  for (const auto& [pid, threads] : ThreadsOfRows(before))
    PairOwners(threads, later_threads[FollowOwner(pids, pid)], tids[pid]);

  std::vector<RowPair> pairs;
  std::map<std::string, size_t> unpaired;
  for (const RowCost& cost : after.rows) {
    unpaired.emplace(RowIdentity(cost.row), pairs.size());
    pairs.push_back({.after = &cost});
  }
  for (const RowCost& cost : before.rows) {
    OpRow now = cost.row;
    now.tid = FollowOwner(tids[now.pid], now.tid);
    now.pid = FollowOwner(pids, now.pid);
    for (SourceLine& line : now.stack) line = lines.Follow(line);
    const auto found = unpaired.extract(RowIdentity(now));
    (found ? pairs[found.mapped()] : pairs.emplace_back()).before = &cost;
  }
  return pairs;
}

}  // namespace torchtrace
