// What an op's row opens into: its calls by shape, line and module, and the kernels under it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/call_tree.h"
#include "analysis/report.h"

namespace torchtrace {

struct DetailRow {
  std::string name;  // Empty if it is not known.
  uint64_t count = 0;
  Usage self;
  Usage total;
  bool is_sampled = false;

  void Add(const DetailRow& other);
};

// Each list has its longest first: on a GPU, and then on the CPU.
struct OpDetails {
  std::vector<DetailRow> shapes;
  std::vector<DetailRow> lines;
  std::vector<DetailRow> modules;
  std::vector<DetailRow> kernels;  // Its children's too. Only those whose launch was seen.
};

struct AllDetails {
  std::map<std::string, OpDetails> by_op;
  OpDetails of_all;  // Only lines and modules. A total there is the sum of the ops' own usage.
};

class OpDetailsBuilder final : public RecordSink {
 public:
  explicit OpDetailsBuilder(const Scope& scope)
      : by_shapes_({.shapes = true}, scope),
        by_place_({.stack_depth = kWholeStack, .module = true}, scope) {}

  void Consume(const Record& record) override {
    by_shapes_.Consume(record);
    by_place_.Consume(record);
  }

  // `kernels` is the tree of Metric::kGpu.
  AllDetails Build(const CallTree& kernels) const;

 private:
  // Apart, since rows by both would be as many as their product.
  ReportBuilder by_shapes_;
  ReportBuilder by_place_;
};

// The rows' self time, by the part of a training step in which they ran. `calls` is the tree of
// Metric::kCpu. The keys are "data", "forward", "backward" and "optimizer".
std::map<std::string_view, Nanos> TimeByPhase(const CallTree& calls);

}  // namespace torchtrace
