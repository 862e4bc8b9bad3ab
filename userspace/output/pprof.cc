#include "output/pprof.h"

#include <algorithm>
#include <array>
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
                                kComment = 13;
};
struct ValueType {
  static constexpr pbf_tag_type kType = 1, kUnit = 2;
};
struct Sample {
  static constexpr pbf_tag_type kLocations = 1, kValues = 2;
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

// A message's fields may come in any order, so each is written as soon as it is known.
class ProfileWriter {
 public:
  explicit ProfileWriter(ByteStream& out) : out_(out) { IndexOf(""); }

  void AddSampleType(std::string_view type, std::string_view unit) {
    AddMessage(Profile::kSampleType, [&](pbf_writer& message) {
      message.add_int64(ValueType::kType, IndexOf(type));
      message.add_int64(ValueType::kUnit, IndexOf(unit));
    });
  }

  void AddRecording(const Coverage& coverage) {
    // It tells pprof that there is no binary to look for symbols in.
    AddMessage(Profile::kMapping, [&](pbf_writer& message) {
      message.add_uint64(Mapping::kId, kOnlyMapping);
      message.add_int64(Mapping::kFile, IndexOf("[PyTorch]"));
      for (const pbf_tag_type flag :
           {Mapping::kHasFunctions, Mapping::kHasFiles, Mapping::kHasLines})
        message.add_bool(flag, true);
    });
    AddFields([&](pbf_writer& profile) {
      profile.add_int64(Profile::kTime, coverage.info.wall_clock);
      profile.add_int64(Profile::kDuration, coverage.duration);
      for (const std::string& warning : coverage.warnings)
        profile.add_int64(Profile::kComment, IndexOf(warning));
    });
  }

  void AddLocation(uint64_t id, const CallTree::Frame& frame) {
    const uint64_t function = FunctionOf(frame);
    AddMessage(Profile::kLocation, [&](pbf_writer& message) {
      message.add_uint64(Location::kId, id);
      message.add_uint64(Location::kMapping, kOnlyMapping);
      pbf_writer line(message, Location::kLine);
      line.add_uint64(Line::kFunction, function);
      if (frame.source) line.add_int64(Line::kNumber, frame.source->line);
    });
  }

  void AddSample(const std::vector<size_t>& locations, std::span<const int64_t> values) {
    AddMessage(Profile::kSample, [&](pbf_writer& message) {
      message.add_packed_uint64(Sample::kLocations, locations.begin(), locations.end());
      message.add_packed_int64(Sample::kValues, values.begin(), values.end());
    });
  }

 private:
  using Fields = absl::FunctionRef<void(pbf_writer&)>;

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
        IndexOf(frame.source ? path.substr(path.rfind('/') + 1) + ':' + frame.source->function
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
  profile.AddRecording(coverage);
  // Ids must not be 0, and frame 0 is the root's, which no stack has.
  for (size_t id = 1; id < tree.frames.size(); ++id) profile.AddLocation(id, tree.frames[id]);
  for (const CallTree::Node& node : tree.nodes) {
    const uint64_t amount = AmountOf(node.self, metric);
    const std::array values = {Signed(node.calls), Signed(amount)};
    if (amount > 0 || node.calls > 0)
      profile.AddSample(tree.StackOf(node), std::span(values).last(has_counts ? 2 : 1));
  }
}

}  // namespace torchtrace
