#include "output/memory_json.h"

#include <algorithm>
#include <cmath>

#include "output/host_output.h"
#include "output/json_writer.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

void WriteShares(JsonWriter& json, std::string_view key, const std::vector<Share>& shares,
                 size_t rows) {
  json.Array([&] {
    for (size_t i = 0; i < std::min(rows, shares.size()); ++i) {
      json.Object([&] {
        json.Member(key, shares[i].name);
        json.Member("bytes", shares[i].bytes);
        json.Member("storages", shares[i].storages);
      });
    }
  });
}

void WriteDevice(JsonWriter& json, const MemoryReport& report, const DeviceMemory& device,
                 size_t rows) {
  const Nanos start = report.start();
  json.Member("pid", device.process.pid);
  json.Member("device", NameOf(device.device));
  json.Member("peak_bytes", device.peak().moment.bytes);
  json.Member("peak_is_lower_bound", device.peak_is_lower_bound);
  json.Member("peak_time_ns", device.peak().moment.time - start);
  WriteCategories(json.Key("at_peak"), device.peak().bytes);
  WriteShares(json.Key("by_module"), "module", report.PeakByModule(device), rows);
  WriteShares(json.Key("by_line"), "location", report.PeakByLine(device), rows);
  json.Key("tensors").Array([&] {
    for (const StorageRow& row : LargestAtPeak(report, device, rows)) {
      json.Object([&] {
        WriteStorageMembers(json, row);
        json.Member("op", row.op);
        json.Member("location", row.location);
      });
    }
  });
  json.Key("timeline").Array([&] {
    for (const TimelinePoint& point : device.timeline) {
      json.Object([&] {
        json.Member("time_ns", point.moment.time - start);
        json.Member("bytes", point.moment.bytes);
        json.Member("exact", point.moment.exact);
        WriteCategories(json.Key("categories"), point.bytes);
      });
    }
  });
}

void WriteFinding(JsonWriter& json, const Finding& finding) {
  json.Member("kind", finding.kind);
  json.Member("pid", finding.pid);
  json.Member("bytes_per_second", static_cast<int64_t>(std::llround(finding.bytes_per_second)));
  json.Member("location", finding.location);
  json.Member("summary", finding.summary);
  json.Key("evidence").Array([&] {
    for (const std::string& evidence : finding.evidence) json.Value(evidence);
  });
  json.Member("advice", finding.advice);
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
    json.Key("findings").Array([&] {
      for (const Finding& finding : report.findings)
        json.Object([&] { WriteFinding(json, finding); });
    });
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
