#include "analysis/line_matcher.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

namespace torchtrace {
namespace {

using LinePairs = std::map<uint32_t, uint32_t>;
using OutlinedLine = CodeOutline::Function::value_type;

// From 0 to 1: the share of their names that two sets or maps have in common.
template <typename Names, typename NameOfEntry>
double NamesInCommon(const Names& a, const Names& b, NameOfEntry name_of) {
  const auto shared = static_cast<double>(
      std::count_if(a.begin(), a.end(), [&](auto& entry) { return b.contains(name_of(entry)); }));
  return shared > 0 ? shared / (static_cast<double>(a.size() + b.size()) - shared) : 0;
}

double LikenessOfLines(const OutlinedLine& a, const OutlinedLine& b) {
  constexpr double kForStayingPut = 0.001;  // It only breaks ties.
  const double likeness = NamesInCommon(a.second, b.second, std::identity());
  return likeness > 0 && a.first == b.first ? likeness + kForStayingPut : likeness;
}

// The pairs with the most likeness in all that keep the lines' order.
LinePairs AlignInOrder(const CodeOutline::Function& before, const CodeOutline::Function& after) {
  std::vector<const OutlinedLine*> a;
  std::vector<const OutlinedLine*> b;
  for (const OutlinedLine& line : before) a.push_back(&line);
  for (const OutlinedLine& line : after) b.push_back(&line);
  std::vector best(a.size() + 1, std::vector<double>(b.size() + 1));
  for (size_t i = 1; i <= a.size(); ++i) {
    for (size_t j = 1; j <= b.size(); ++j) {
      best[i][j] = std::max({best[i - 1][j], best[i][j - 1],
                             best[i - 1][j - 1] + LikenessOfLines(*a[i - 1], *b[j - 1])});
    }
  }
  LinePairs pairs;
  for (size_t i = a.size(), j = b.size(); i > 0 && j > 0;) {
    if (best[i][j] == best[i - 1][j]) {
      --i;
    } else if (best[i][j] == best[i][j - 1]) {
      --j;
    } else {
      pairs.emplace(a[--i]->first, b[--j]->first);
    }
  }
  return pairs;
}

LinePairs PairLines(const CodeOutline::Function& before, const CodeOutline::Function& after) {
  constexpr size_t kMostComparisons = 1'000'000;  // Only generated code is that long.
  LinePairs pairs;
  if (before.size() * after.size() <= kMostComparisons) pairs = AlignInOrder(before, after);
  // Lines that moved past others still call what they did.
  std::set<uint32_t> paired;
  for (const auto& [from, to] : pairs) paired.insert(to);
  std::multimap<CodeOutline::Callees, uint32_t> left;
  for (const auto& [line, callees] : after) {
    if (!paired.contains(line)) left.emplace(callees, line);
  }
  for (const auto& [line, callees] : before) {
    const auto twin = left.lower_bound(callees);
    if (pairs.contains(line) || twin == left.end() || twin->first != callees) continue;
    pairs.emplace(line, twin->second);
    left.erase(twin);
  }
  return pairs;
}

// A file may be in another checkout, or a copy under another name.
double LikenessOfFiles(const std::pair<const std::string, CodeOutline::File>& a,
                       const std::pair<const std::string, CodeOutline::File>& b) {
  const double likeness = NamesInCommon(
      a.second, b.second, [](auto& entry) -> auto& { return entry.first; });
  if (likeness == 0) return 0;
  const bool are_namesakes =
      std::filesystem::path(a.first).filename() == std::filesystem::path(b.first).filename();
  // Many files are named __init__.py or model.py, and their folders tell them apart.
  const auto same_ending =
      std::mismatch(a.first.rbegin(), a.first.rend(), b.first.rbegin(), b.first.rend()).first -
      a.first.rbegin();
  return are_namesakes ? likeness + static_cast<double>(same_ending) : likeness;
}

std::map<std::string, std::string> PairFiles(const CodeOutline& before, const CodeOutline& after) {
  constexpr double kLeastLikeness = 0.5;
  std::map<std::string, std::string> pairs;
  std::multimap<double, std::pair<std::string, std::string>, std::greater<>> candidates;
  for (const auto& old_file : before.files) {
    if (after.files.contains(old_file.first)) {
      pairs.emplace(old_file.first, old_file.first);
      continue;
    }
    for (const auto& new_file : after.files) {
      if (before.files.contains(new_file.first)) continue;
      if (const double likeness = LikenessOfFiles(old_file, new_file); likeness >= kLeastLikeness)
        candidates.emplace(likeness, std::pair(old_file.first, new_file.first));
    }
  }
  std::set<std::string> paired;
  for (const auto& [likeness, paths] : candidates) {
    if (!pairs.contains(paths.first) && paired.insert(paths.second).second) pairs.insert(paths);
  }
  return pairs;
}

}  // namespace

void CodeOutline::Add(const SourceLine& line, std::string_view callee) {
  Callees& callees = files[line.path][line.function][line.line];
  if (!callees.contains(callee)) callees.emplace(callee);
}

LineMatcher::LineMatcher(const CodeOutline& before, const CodeOutline& after)
    : paths_(PairFiles(before, after)) {
  for (const auto& [from, to] : paths_)
    MatchFile(from, before.files.at(from), to, after.files.at(to));
}

void LineMatcher::MatchFile(const std::string& old_path, const CodeOutline::File& before,
                            const std::string& new_path, const CodeOutline::File& after) {
  for (const auto& [name, function] : before) {
    const auto namesake = after.find(name);
    if (namesake == after.end()) continue;
    for (const auto& [from, to] : PairLines(function, namesake->second)) {
      lines_.emplace(SourceLine{old_path, from, name}.Frame(), to);
      taken_.insert(SourceLine{new_path, to, name}.Frame());
    }
  }
}

SourceLine LineMatcher::Follow(const SourceLine& line) const {
  SourceLine now = line;
  if (const auto path = paths_.find(line.path); path != paths_.end()) now.path = path->second;
  if (const auto moved = lines_.find(line.Frame()); moved != lines_.end()) {
    now.line = moved->second;
  } else if (taken_.contains(now.Frame())) {
    now.function += " [before]";
  }
  return now;
}

}  // namespace torchtrace
