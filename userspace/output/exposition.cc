#include "output/exposition.h"

#include <fmt/format.h>
#include <zlib.h>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace torchtrace {
namespace {

// Kernels' names can differ in just the part that is cut, and must stay apart.
std::string LabelValue(const std::string& text) {
  constexpr size_t kLongest = 200;
  std::string value = ToPrintable(text);
  if (DisplayWidth(value) > kLongest) {
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
    const std::string mark = fmt::format(" #{:08x}", checksum);
    value = Shorten(value, kLongest - mark.size()) + mark;
  }
  return absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}});
}

}  // namespace

void Exposition::Add(const MetricFamily& family, const MetricLabels& labels, double value,
                     std::string_view suffix) {
  std::string pairs;
  for (const auto& [name, text] : labels)
    pairs += fmt::format("{}{}=\"{}\"", pairs.empty() ? '{' : ',', name, LabelValue(text));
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
