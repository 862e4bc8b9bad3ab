// Prometheus's text format, version 0.0.4.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace torchtrace {

inline constexpr std::string_view kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

struct MetricFamily {
  std::string_view name;  // Without "torchtrace_".
  std::string_view type;
  std::string_view help;
};

using MetricLabels = std::vector<std::pair<std::string_view, std::string>>;

// Series may be added in any order.
class Exposition {
 public:
  // Long values of labels are cut. Of series that are then the same, the first counts. `suffix` is
  // for the parts of a histogram.
  void Add(const MetricFamily& family, const MetricLabels& labels, double value,
           std::string_view suffix = {});

  std::string Text() const;

 private:
  std::map<std::string_view, std::string> families_;
  std::set<std::string> series_;
};

}  // namespace torchtrace
