#include "output/pprof.h"

#include <algorithm>
#include <limits>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/text.h"

namespace torchtrace {
namespace {

using protozero::pbf_tag_type;
using protozero::pbf_writer;

// The field numbers of profile.proto.
struct Profile {
  static constexpr pbf_tag_type kSampleType = 1, kSample = 2, kMapping = 3, kLocation = 4,
                                kFunction = 5, kString = 6, kTime = 9, kDuration = 10,
                                kPeriodType = 11, kPeriod = 12, kComment = 13;
};
struct ValueType {
  static constexpr pbf_tag_type kType = 1, kUnit = 2;
};
struct Sample {
  static constexpr pbf_tag_type kLocations = 1, kValues = 2, kLabel = 3;
};
struct Label {
  static constexpr pbf_tag_type kKey = 1, kText = 2;
};
struct Mapping {
  static constexpr pbf_tag_type kId = 1, kFile = 5, kHasFunctions = 7, kHasFiles = 8, kHasLines = 9;
};
struct Location {
  static constexpr pbf_tag_type kId = 1, kMapping = 2, kLine = 4;
};
struct Line {
  static constexpr pbf_tag_type kFunction = 1, kNumber = 2;
};
struct Function {
  static constexpr pbf_tag_type kId = 1, kName = 2, kFile = 4;
};

constexpr uint64_t kOnlyMapping = 1;

int64_t Signed(uint64_t number) {
  return static_cast<int64_t>(std::min<uint64_t>(number, std::numeric_limits<int64_t>::max()));
}

using SampleLabels = std::vector<std::pair<std::string_view, std::string>>;

SampleLabels SampleLabelsOf(const ProcessLabels& process) {
  SampleLabels labels = {{"pid", std::to_string(process.pid)}};
  if (process.rank) labels.emplace_back("rank", std::to_string(*process.rank));
  if (!process.container.empty()) labels.emplace_back("container", process.container);
  return labels;
}

// A message's fields may come in any order, so each is written as soon as it is known.
class ProfileWriter {
 public:
  explicit ProfileWriter(ByteStream& out) : out_(out) { IndexOf(""); }

  void AddSampleType(std::string_view type, std::string_view unit) {
    AddValueType(Profile::kSampleType, type, unit);
  }

  void AddPeriod(std::string_view type, std::string_view unit, int64_t period) {
    AddValueType(Profile::kPeriodType, type, unit);
    AddFields([&](pbf_writer& profile) { profile.add_int64(Profile::kPeriod, period); });
  }

  void AddRecording(Nanos start, Nanos duration, const std::set<std::string>& warnings = {}) {
    // It tells pprof that there is no binary to look for symbols in.
    AddMessage(Profile::kMapping, [&](pbf_writer& message) {
      message.add_uint64(Mapping::kId, kOnlyMapping);
      message.add_int64(Mapping::kFile, IndexOf("[PyTorch]"));
      for (const pbf_tag_type flag :
           {Mapping::kHasFunctions, Mapping::kHasFiles, Mapping::kHasLines})
        message.add_bool(flag, true);
    });
    AddFields([&](pbf_writer& profile) {
      profile.add_int64(Profile::kTime, start);
      profile.add_int64(Profile::kDuration, duration);
      for (const std::string& warning : warnings)
        profile.add_int64(Profile::kComment, IndexOf(warning));
    });
  }

  // A node whose values are all 0 gets no sample.
  void AddTree(const CallTree& tree, const SampleLabels& labels,
               absl::FunctionRef<std::vector<int64_t>(const CallTree::Node&)> values_of) {
    std::vector<uint64_t> ids(tree.frames.size());
    // Frame 0 is the root's, which no stack has.
    for (size_t i = 1; i < ids.size(); ++i) ids[i] = LocationOf(tree.frames[i]);
    for (const CallTree::Node& node : tree.nodes) {
      const std::vector<int64_t> values = values_of(node);
      if (std::ranges::count(values, 0) == std::ssize(values)) continue;
      std::vector<uint64_t> locations;
      for (const size_t frame : tree.StackOf(node)) locations.push_back(ids[frame]);
      AddSample(locations, values, labels);
    }
  }

 private:
  using Fields = absl::FunctionRef<void(pbf_writer&)>;

  void AddValueType(pbf_tag_type tag, std::string_view type, std::string_view unit) {
    AddMessage(tag, [&](pbf_writer& message) {
      message.add_int64(ValueType::kType, IndexOf(type));
      message.add_int64(ValueType::kUnit, IndexOf(unit));
    });
  }

  uint64_t LocationOf(const CallTree::Frame& frame) {
    const auto added = locations_.try_emplace(frame.name, locations_.size() + 1);
    const uint64_t id = added.first->second;
    if (!added.second) return id;
    const uint64_t function = FunctionOf(frame);
    AddMessage(Profile::kLocation, [&](pbf_writer& message) {
      message.add_uint64(Location::kId, id);
      message.add_uint64(Location::kMapping, kOnlyMapping);
      pbf_writer line(message, Location::kLine);
      line.add_uint64(Line::kFunction, function);
      if (frame.source) line.add_int64(Line::kNumber, frame.source->line);
    });
    return id;
  }

  void AddSample(const std::vector<uint64_t>& locations, const std::vector<int64_t>& values,
                 const SampleLabels& labels) {
    AddMessage(Profile::kSample, [&](pbf_writer& message) {
      message.add_packed_uint64(Sample::kLocations, locations.begin(), locations.end());
      message.add_packed_int64(Sample::kValues, values.begin(), values.end());
      for (const auto& [key, text] : labels) {
        pbf_writer label(message, Sample::kLabel);
        label.add_int64(Label::kKey, IndexOf(key));
        label.add_int64(Label::kText, IndexOf(text));
      }
    });
  }

  void AddFields(Fields add) {
    std::string bytes;
    pbf_writer profile(bytes);
    add(profile);
    out_.Write(bytes);
  }

  void AddMessage(pbf_tag_type tag, Fields add) {
    AddFields([&](pbf_writer& profile) {
      pbf_writer message(profile, tag);
      add(message);
    });
  }

  int64_t IndexOf(std::string_view text) {
    const auto added = strings_.try_emplace(std::string(text), Signed(strings_.size()));
    if (added.second) {
      // pprof prints them on a terminal as they are.
      AddFields([&](pbf_writer& to) { to.add_string(Profile::kString, ToPrintable(text)); });
    }
    return added.first->second;
  }

  uint64_t FunctionOf(const CallTree::Frame& frame) {
    // pprof adds functions up by name alone, which would make one of every model's `forward`.
    const std::string path = frame.source ? frame.source->path : "";
    const int64_t file = IndexOf(path);
    const int64_t name =
        IndexOf(frame.source ? std::string(WithoutFolders(path)) + ':' + frame.source->function
                             : frame.name);
    const auto added = functions_.try_emplace({file, name}, functions_.size() + 1);
    const uint64_t id = added.first->second;
    if (!added.second) return id;
    AddMessage(Profile::kFunction, [&](pbf_writer& message) {
      message.add_uint64(Function::kId, id);
      message.add_int64(Function::kName, name);
      message.add_int64(Function::kFile, file);
    });
    return id;
  }

  ByteStream& out_;
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::string, uint64_t> locations_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;
};

}  // namespace

void WritePprof(const CallTree& tree, Metric metric, const Coverage& coverage, ByteStream& out) {
  ProfileWriter profile(out);
  // pprof shows the last type unless it is asked for another.
  const bool has_counts = !IsOfHost(metric);
  if (has_counts) profile.AddSampleType(IsOfMemory(metric) ? "inuse_objects" : "calls", "count");
  if (IsTime(metric)) {
    profile.AddSampleType(metric == Metric::kGpu ? "gpu" : "cpu", "nanoseconds");
  } else {
    const bool is_in_use = IsOfMemory(metric) && metric != Metric::kHeapAllocated;
    profile.AddSampleType(is_in_use ? "inuse_space" : "alloc_space", "bytes");
  }
  profile.AddRecording(coverage.info.wall_clock, coverage.duration, coverage.warnings);
  profile.AddTree(tree, {}, [&](const CallTree::Node& node) {
    const int64_t amount = Signed(AmountOf(node.self, metric));
    return has_counts ? std::vector{Signed(node.calls), amount} : std::vector{amount};
  });
}

void WriteCpuProfile(std::span<const LabelledTree> trees, Nanos start, Nanos duration, Nanos period,
                     ByteStream& out) {
  ProfileWriter profile(out);
  profile.AddSampleType("samples", "count");
  profile.AddSampleType("cpu", "nanoseconds");
  profile.AddPeriod("cpu", "nanoseconds", period);
  profile.AddRecording(start, duration);
  for (const auto& [labels, tree] : trees) {
    profile.AddTree(tree, SampleLabelsOf(labels), [&](const CallTree::Node& node) {
      return std::vector{(node.self.time + period / 2) / period, node.self.time};
    });
  }
}

void WriteHeapProfile(std::span<const HeapTrees> heaps, Nanos time, ByteStream& out) {
  ProfileWriter profile(out);
  profile.AddSampleType("alloc_objects", "count");
  profile.AddSampleType("alloc_space", "bytes");
  profile.AddSampleType("inuse_objects", "count");
  profile.AddSampleType("inuse_space", "bytes");
  profile.AddPeriod("space", "bytes", 1);
  profile.AddRecording(time, 0);
  for (const HeapTrees& heap : heaps) {
    SampleLabels labels = SampleLabelsOf(heap.labels);
    labels.emplace_back("device", NameOf(heap.device));
    profile.AddTree(heap.allocated, labels, [](const CallTree::Node& node) {
      return std::vector<int64_t>{Signed(node.calls), Signed(node.self.allocated_bytes), 0, 0};
    });
    profile.AddTree(heap.in_use, labels, [](const CallTree::Node& node) {
      return std::vector<int64_t>{0, 0, Signed(node.calls), Signed(node.self.allocated_bytes)};
    });
  }
}

}  // namespace torchtrace
