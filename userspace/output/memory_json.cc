#include "output/memory_json.h"

#include <algorithm>

#include "output/finding_output.h"
#include "output/host_output.h"
#include "output/json_writer.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

void WriteShares(JsonWriter& json, std::string_view key, const std::vector<Share>& shares,
                 size_t rows) {
  json.Objects(
      shares,
      [&](const Share& share) {
        json.Member(key, share.name);
        json.Member("bytes", share.bytes);
        json.Member("storages", share.storages);
      },
      rows);
}

void WriteLives(JsonWriter& json, const MemoryReport& report, const std::vector<TensorLife>& lives,
                size_t rows) {
  WriteShares(json.Key("by_module"), "module", report.ByModule(lives), rows);
  WriteShares(json.Key("by_line"), "location", report.ByLine(lives), rows);
  json.Key("tensors").Objects(RowsOf(report, lives, rows), [&](const StorageRow& row) {
    WriteStorageMembers(json, row);
    json.Member("op", row.op);
    json.Member("location", row.location);
  });
}

void WriteRefusal(JsonWriter& json, const MemoryReport& report, const DeviceMemory& device,
                  size_t rows) {
  const auto& [moment, bytes] = device.timeline[device.refusal_index];
  json.Member("count", device.refusals);
  json.Member("time_ns", moment.time - report.start());
  json.Member("requested_bytes", moment.refused_bytes);
  json.Member("allocated_bytes", moment.bytes);
  json.Member("reserved_bytes", moment.reserved_bytes);
  json.Member("location", UserLocation(report.definitions, moment.context));
  WriteCategories(json.Key("categories"), bytes);
  WriteLives(json, report, device.at_refusal, rows);
}

void WriteDevice(JsonWriter& json, const MemoryReport& report, const DeviceMemory& device,
                 size_t rows) {
  const Nanos start = report.start();
  const bool has_pool = !device.device.is_cpu();
  json.Member("pid", device.process.pid);
  json.Member("device", NameOf(device.device));
  json.Member("peak_bytes", device.peak().moment.bytes);
  json.Member("peak_is_lower_bound", device.peak_is_lower_bound);
  json.Member("peak_time_ns", device.peak().moment.time - start);
  if (has_pool) json.Member("peak_reserved_bytes", device.most_reserved);
  WriteCategories(json.Key("at_peak"), device.peak().bytes);
  WriteLives(json, report, device.at_peak, rows);
  if (device.refusals > 0)
    json.Key("out_of_memory").Object([&] { WriteRefusal(json, report, device, rows); });
  json.Key("timeline").Objects(device.timeline, [&](const TimelinePoint& point) {
    json.Member("time_ns", point.moment.time - start);
    json.Member("bytes", point.moment.bytes);
    if (has_pool) json.Member("reserved_bytes", point.moment.reserved_bytes);
    json.Member("exact", point.moment.exact);
    WriteCategories(json.Key("categories"), point.bytes);
  });
}

void WritePinned(JsonWriter& json, const PinnedMemory& pinned, size_t rows) {
  json.Member("pid", pinned.pid);
  json.Member("bytes", pinned.bytes);
  json.Member("peak_bytes", pinned.peak_bytes);
  json.Key("by_line").Objects(
      pinned.lines,
      [&](const PinnedLine& line) {
        json.Member("location", line.location);
        json.Member("bytes", line.bytes);
        json.Member("blocks", line.blocks);
      },
      rows);
}

}  // namespace

std::string FormatMemoryJson(const MemoryReport& report, size_t rows) {
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", 1);
    json.Member("duration_ns", report.coverage.duration);
    json.Member("lost_events", report.coverage.lost_events);
    json.Key("devices").Array([&] {
      for (const DeviceMemory& device : report.devices)
        json.Object([&] { WriteDevice(json, report, device, rows); });
    });
    json.Key("processes").Array([&] {
      for (const ProcessHistory& history : report.hosts)
        json.Object([&] { WriteHostHistory(json, report, history, rows); });
    });
    json.Key("pinned").Objects(
        report.pinned, [&](const PinnedMemory& pinned) { WritePinned(json, pinned, rows); });
    WriteFindings(json, report.findings, FindingSubject::kMemory);
    json.Key("warnings").Array([&] {
      for (const std::string& warning : report.coverage.warnings) json.Value(warning);
    });
  });
  return json.Take() + '\n';
}

std::string FormatMemoryTimeline(const DeviceMemory& device, const CaptureInfo& info) {
  constexpr std::array kColumns = {Category::kParameter,      Category::kOptimizerState,
                                   Category::kInput,          Category::kTemporary,
                                   Category::kActivation,     Category::kGradient,
                                   Category::kAutogradDetail, Category::kUnknown};
  JsonWriter json;
  json.Array([&] {
    json.Array([&] {
      for (const TimelinePoint& point : device.timeline)
        json.Value(info.wall_clock / kMicrosecond + (point.moment.time - info.time) / kMicrosecond);
    });
    json.Array([&] {
      for (const TimelinePoint& point : device.timeline) {
        json.Array([&] {
          json.Value(0);
          for (const Category category : kColumns) json.Value(point.bytes[category]);
        });
      }
    });
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
