#include "output/exposition.h"

#include <fmt/format.h>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace torchtrace {

void Exposition::Add(const MetricFamily& family, const MetricLabels& labels, double value,
                     std::string_view suffix) {
  constexpr size_t kLongestValue = 200;
  std::string pairs;
  for (const auto& [name, text] : labels) {
    pairs += fmt::format("{}{}=\"{}\"", pairs.empty() ? '{' : ',', name,
                         absl::StrReplaceAll(Shorten(ToPrintable(text), kLongestValue),
                                             {{"\\", "\\\\"}, {"\"", "\\\""}}));
  }
  const auto [series, is_new] = series_.insert(
      fmt::format("torchtrace_{}{}{}{}", family.name, suffix, pairs, pairs.empty() ? "" : "}"));
  if (!is_new) return;
  std::string& lines = families_[family.name];
  if (lines.empty()) {
    lines = fmt::format("# HELP torchtrace_{0} {1}\n# TYPE torchtrace_{0} {2}\n", family.name,
                        family.help, family.type);
  }
  lines += fmt::format("{} {}\n", *series, value);
}

std::string Exposition::Text() const {
  std::string text;
  for (const auto& [name, lines] : families_) text += lines;
  return text;
}

}  // namespace torchtrace
