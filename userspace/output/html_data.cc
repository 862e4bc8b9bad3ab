#include "output/html_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/part.h"
#include "output/finding_output.h"
#include "output/host_output.h"
#include "output/json_writer.h"
#include "output/report_json.h"

namespace torchtrace {
namespace {

constexpr size_t kMostPageLines = 30;

// The page has a colour for each.
std::string_view ToneOf(OpKind kind) {
  if (IsGpuCall(kind)) return "cuda";
  if (kind == OpKind::kLabel) return "label";
  if (kind == OpKind::kBackward || kind == OpKind::kNode) return "backward";
  return kind == OpKind::kCompiledRegion || kind == OpKind::kCompiledKernel ? "kernel" : "ops";
}

std::string_view ToneOf(const CallTree::Frame& frame) {
  if (frame.source) return frame.source->in_library ? "library" : "user";
  return frame.is_native ? "native" : ToneOf(frame.kind);
}

std::string_view ToneOf(const Happening& happening) {
  if (happening.track.kind == Track::Kind::kSamples) return KeyOf(happening.activity);
  if (happening.track.kind == Track::Kind::kCalls) return ToneOf(happening.op_kind);
  return happening.work_kind == WorkKind::kKernel ? "kernel" : "transfer";
}

std::string OptionValueOf(Metric metric) {
  const std::vector<std::string> names =
      absl::StrSplit(absl::StrReplaceAll(std::string(kMetricNames), {{" or ", ", "}}), ", ");
  return names.at(static_cast<size_t>(metric));
}

// The widest frame that must go, for at most kMostPageFrames to stay. None is wider than its
// caller.
uint64_t WidestLeftOut(const CallTree& tree, Metric metric) {
  if (tree.nodes.size() <= kMostPageFrames) return 0;
  std::vector<uint64_t> amounts;
  amounts.reserve(tree.nodes.size());
  for (const CallTree::Node& node : tree.nodes) amounts.push_back(AmountOf(node.total, metric));
  const auto first_out = amounts.begin() + kMostPageFrames;
  std::nth_element(amounts.begin(), first_out, amounts.end(), std::greater());
  return *first_out;
}

// Long lists are arrays of arrays, in which a text is an index into the member "texts".
class PageDataWriter {
 public:
  explicit PageDataWriter(const Dossier& dossier) : dossier_(dossier), memory_(dossier.memory) {}

  std::string Write(Metric first_metric) {
    json_.Object([&] {
      WriteRecording();
      json_.Key("details").Objects(dossier_.report.ops,
                                   [&](const OpRow& row) { WriteDetails(row); });
      WriteDetailRows("lines", dossier_.details.of_all.lines);
      WriteDetailRows("modules", dossier_.details.of_all.modules);
      json_.Member("first_metric", OptionValueOf(first_metric));
      json_.Key("flames").Objects(
          dossier_.trees, [&](const auto& entry) { WriteFlame(entry.first, entry.second); });
      json_.Key("memory").Object([&] { WriteMemory(); });
      json_.Key("excerpts").Objects(dossier_.excerpts, [&](auto& each) { WriteExcerpt(each); });
      json_.Key("texts").Array([&] {
        for (const std::string* text : texts_) json_.Value(*text);
      });
    });
    return json_.Take();
  }

 private:
  template <typename... Values>
  void Tuple(const Values&... values) {
    json_.Array([&] { (json_.Value(values), ...); });
  }

  uint64_t Text(std::string_view text) {
    const auto [entry, is_new] = text_indices_.try_emplace(std::string(text), texts_.size());
    if (is_new) texts_.push_back(&entry->first);
    return entry->second;
  }
  uint64_t Text(NameId name) { return Text(memory_.definitions.TextOf(name)); }

  void WriteRecording() {
    const Report& report = dossier_.report;
    const Coverage& coverage = report.coverage;
    json_.Member("host", coverage.info.host);
    json_.Member("version", coverage.info.tracer_version);
    json_.Member("started_ms", coverage.info.wall_clock / kMillisecond);
    json_.Member("label", report.label);
    json_.Member("selects_steps", report.selects_steps);
    json_.Member("process_count", coverage.process_count);
    json_.Member("traced_steps", coverage.traced_steps);
    json_.Member("has_gaps", coverage.has_gaps);
    json_.Member("self_cpu_ns", dossier_.whole_calls.self.time);
    json_.Member("self_gpu_ns", dossier_.whole_calls.self.gpu.time);
    json_.Member("partial_calls", dossier_.partial_calls.count);
    json_.Member("partial_ns", dossier_.partial_calls.self.time);
    json_.Member("working_ns", report.time.working_time);
    json_.Key("working_threads").Array([&] {
      for (const ThreadRow& thread : report.time.threads) {
        if (thread.is_working) json_.Value(thread.tid);
      }
    });
    json_.Key("phases").Object([&] {
      for (const auto& [phase, time] : dossier_.phases) json_.Member(phase, time);
    });
    json_.Key("left_out").Array([&] {
      for (const std::string& words : dossier_.left_out) json_.Value(words);
    });
  }

  void WriteDetailRows(std::string_view key, const std::vector<DetailRow>& rows) {
    const auto write = [&](const DetailRow& row) {
      Tuple(Text(row.name), row.count, row.self.time, row.total.time, row.total.gpu.time,
            row.total.allocated_bytes, row.total.gpu.allocated_bytes, row.is_sampled);
    };
    json_.Key(key).Array([&] {
      const size_t listed = rows.size() <= kMostDetailRows ? rows.size() : kMostDetailRows - 1;
      DetailRow rest{.name = fmt::format("({} others)", FormatCount(rows.size() - listed))};
      for (size_t i = 0; i < listed; ++i) write(rows[i]);
      for (size_t i = listed; i < rows.size(); ++i) rest.Add(rows[i]);
      if (listed < rows.size()) write(rest);
    });
  }

  void WriteDetails(const OpRow& row) {
    static const OpDetails none;
    const auto found = dossier_.details.by_op.find(row.name);
    const OpDetails& details = found != dossier_.details.by_op.end() ? found->second : none;
    json_.Member("name", Text(row.name));
    WriteDetailRows("shapes", details.shapes);
    WriteDetailRows("lines", details.lines);
    WriteDetailRows("modules", details.modules);
    WriteDetailRows("kernels", details.kernels);
  }

  void WriteFlame(Metric metric, const CallTree& tree) {
    const uint64_t widest_left_out = WidestLeftOut(tree, metric);
    uint64_t left_out = 0;
    json_.Member("metric", OptionValueOf(metric));
    json_.Member("title", TitleOf(metric));
    json_.Member("is_time", IsTime(metric));
    json_.Member("estimated", IsSampled(metric) || (tree.estimated && metric != Metric::kGpu));
    json_.Key("frames").Array([&] {
      for (const CallTree::Node& node : tree.nodes) {
        const uint64_t amount = AmountOf(node.total, metric);
        if (amount <= widest_left_out && node.depth > 0) {
          left_out += amount > 0 ? 1 : 0;
          continue;
        }
        const CallTree::Frame& frame = tree.frames[node.frame];
        Tuple(uint64_t{node.depth}, Text(frame.source ? frame.source->function : frame.name),
              Text(frame.source ? frame.source->Location() : ""), Text(ToneOf(frame)), amount,
              node.calls);
      }
    });
    json_.Member("left_out", left_out);
  }

  void WriteMemory() {
    const Holdings& holdings = dossier_.holdings;
    WriteFindings(json_, memory_.findings, FindingSubject::kMemory);
    json_.Key("categories").Array([&] {
      for (const Category category : kCategories) json_.Value(NameOf(category));
    });
    json_.Key("parts").Array([&] {
      for (const PartName& part : kParts) Tuple(part.key, part.words);
    });
    json_.Key("devices").Objects(memory_.devices, [&](const DeviceMemory& device) {
      WriteDevice(device, holdings.points[&device - memory_.devices.data()]);
    });
    json_.Key("holders").Array([&] {
      for (const Holder& each : holdings.holders)
        Tuple(Text(NameOf(each.category)), Text(each.name), Text(each.op), Text(each.location),
              Text(each.module), Text(each.shape));
    });
    json_.Key("holdings").Array([&] {
      for (const std::vector<Holding>& list : holdings.lists) {
        json_.Array([&] {
          for (const Holding& each : list) Tuple(uint64_t{each.holder}, each.bytes, each.storages);
        });
      }
    });
    json_.Key("processes").Objects(memory_.hosts, [&](const ProcessHistory& history) {
      WriteHostHistory(json_, memory_, history, kMostPageLines);
    });
    json_.Key("pinned").Objects(memory_.pinned, [&](const PinnedMemory& pinned) {
      json_.Member("pid", pinned.pid);
      json_.Member("bytes", pinned.bytes);
      json_.Member("peak_bytes", pinned.peak_bytes);
    });
  }

  void WriteDevice(const DeviceMemory& device, const std::vector<Holdings::AtPoint>& alive) {
    json_.Member("pid", device.process.pid);
    json_.Member("device", NameOf(device.device));
    json_.Member("peak", uint64_t{device.peak_index});
    json_.Member("peak_is_lower_bound", device.peak_is_lower_bound);
    if (device.refusals > 0) json_.Member("refusal", uint64_t{device.refusal_index});
    json_.Key("points").Array([&] {
      for (size_t i = 0; i < device.timeline.size(); ++i) {
        const TimelinePoint& point = device.timeline[i];
        json_.Array([&] {
          json_.Value(point.moment.time - memory_.start());
          json_.Value(point.moment.bytes);
          json_.Value(point.moment.reserved_bytes);
          json_.Value(point.moment.exact ? 1 : 0);
          json_.Value(alive[i].precedes_gap ? 1 : 0);
          json_.Value(uint64_t{alive[i].list});
          for (const Category category : kCategories) json_.Value(point.bytes[category]);
        });
      }
    });
  }

  void WriteExcerpt(const Excerpt& excerpt) {
    constexpr std::array kRoles = {"typical", "slowest", "slowest_traced",
                                   "window",  "busiest", "whole"};
    constexpr std::array kTrackKinds = {"samples", "calls", "stream"};
    const ExcerptChoice& choice = excerpt.choice;
    json_.Member("role", kRoles.at(static_cast<size_t>(choice.role)));
    if (choice.step) json_.Member("step", *choice.step);
    json_.Member("begin_ns", choice.begin - memory_.start());
    json_.Member("duration_ns", choice.end - choice.begin);
    json_.Member("traced_ns", choice.traced);
    json_.Member("shorter_left_out", excerpt.shorter_left_out);
    json_.Member("longest_left_out_ns", excerpt.longest_left_out);
    json_.Member("tracks_left_out", uint64_t{excerpt.rows_left_out});
    json_.Key("tracks").Objects(excerpt.rows, [&](const Excerpt::Row& row) {
      json_.Member("kind", kTrackKinds.at(static_cast<size_t>(row.track.kind)));
      json_.Member("pid", row.pid);
      json_.Member("id", row.track.id);
      json_.Member("name",
                   row.track.is_on_gpu ? fmt::format("cuda:{}", row.track.device) : row.thread);
      json_.Key("slices").Array([&] {
        for (const Happening& each : row.happenings) WriteHappening(each, choice.begin);
      });
    });
  }

  void WriteHappening(const Happening& each, Nanos origin) {
    const Definitions& definitions = memory_.definitions;
    const auto [location, is_new] = locations_.try_emplace(each.stack);
    if (is_new) location->second = Text(UserLocation(definitions, each.stack));
    const uint64_t detail = each.inputs != InputsId::kNone
                                ? Text(FormatShapes(ShapesOf(definitions.Get(each.inputs))))
                                : Text(each.launcher);
    Tuple(each.begin - origin, each.duration, Text(each.name), Text(ToneOf(each)), location->second,
          Text(each.module), detail, each.is_whole ? 1 : 0);
  }

  const Dossier& dossier_;
  const MemoryReport& memory_;
  JsonWriter json_;
  absl::node_hash_map<std::string, uint64_t> text_indices_;
  std::vector<const std::string*> texts_;
  absl::flat_hash_map<StackId, uint64_t> locations_;
};

}  // namespace

std::string FormatPageData(const Dossier& dossier, Metric first_metric) {
  return fmt::format(R"({{"report":{},"page":{}}})", FormatReportJson(dossier.report, {}),
                     PageDataWriter(dossier).Write(first_metric));
}

}  // namespace torchtrace
