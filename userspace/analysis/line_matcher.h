// Finds where the lines of one version of a job are in another. A capture has no source text, so a
// line is known by its function and by what it calls.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "analysis/describe.h"

namespace torchtrace {

struct CodeOutline {
  using Callees = std::set<std::string, std::less<>>;
  using Function = std::map<uint32_t, Callees>;  // By line.
  using File = std::map<std::string, Function>;

  // `callee` is a function or an op that the line leads to, at any depth.
  void Add(const SourceLine& line, std::string_view callee);

  std::map<std::string, File> files;
};

class LineMatcher {
 public:
  LineMatcher(const CodeOutline& before, const CodeOutline& after);

  // Where a line of `before` is now. One that is gone stays where it was, and its function's name
  // gains a note if another line has moved there.
  SourceLine Follow(const SourceLine& line) const;

 private:
  void MatchFile(const std::string& old_path, const CodeOutline::File& before,
                 const std::string& new_path, const CodeOutline::File& after);

  std::map<std::string, std::string> paths_;
  std::map<std::string, uint32_t> lines_;  // By the old frame.
  std::set<std::string> taken_;            // The new frames of those.
};

}  // namespace torchtrace
