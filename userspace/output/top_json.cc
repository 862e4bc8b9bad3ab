#include "output/top_json.h"

#include "output/json_writer.h"

namespace torchtrace {
namespace {

template <typename T>
void WriteIf(JsonWriter& json, std::string_view key, bool known, const T& value) {
  known ? json.Member(key, value) : json.Key(key).Null();
}

template <typename T>
void WriteOptional(JsonWriter& json, std::string_view key, const std::optional<T>& value) {
  WriteIf(json, key, value.has_value(), value.value_or(T{}));
}

void WriteKinds(JsonWriter& json, const std::optional<MemoryKinds>& known) {
  const MemoryKinds kinds = known.value_or(MemoryKinds{});
  WriteIf(json, "bytes", known.has_value(), kinds.resident());
  WriteIf(json, "pss_bytes", known.has_value(), kinds.resident() - kinds.page_tables);
  WriteIf(json, "swap_bytes", known.has_value(), kinds.swap);
  if (!known) return json.Key("kinds").Null();
  json.Key("kinds").Object([&] {
    json.Member("anonymous", kinds.anonymous);
    json.Member("shared", kinds.shared);
    json.Member("files", kinds.files);
    json.Member("page_tables", kinds.page_tables);
  });
}

void WriteMachine(JsonWriter& json, const MachineUsage& usage) {
  const SystemMemory& system = usage.system;
  json.Member("total_bytes", system.total);
  json.Member("free_bytes", system.free);
  json.Member("available_bytes", system.available);
  json.Member("used_bytes", system.used());
  json.Member("unavailable_bytes", system.unavailable());
  json.Member("reclaimable_bytes", system.available - system.free);
  json.Member("accounted_bytes", system.used() - usage.unexplained());
  json.Member("swap_total_bytes", system.swap_total);
  json.Member("swap_used_bytes", system.swap_total - system.swap_free);
  WriteOptional(json, "bytes_per_second", usage.rate);
  WriteOptional(json, "time_left_ns", usage.time_left);
  json.Key("breakdown").Object([&] {
    for (const MachinePart& part : usage.parts) json.Member(part.key, part.bytes);
  });
  json.Key("breakdown_per_second").Object([&] {
    for (const MachinePart& part : usage.parts) WriteOptional(json, part.key, part.rate);
  });
}

void WriteCgroup(JsonWriter& json, const CgroupUsage& cgroup) {
  json.Member("path", cgroup.path);
  WriteIf(json, "container", !cgroup.container.empty(), cgroup.container);
  json.Member("processes", cgroup.tree.read + cgroup.tree.unread);
  json.Member("unread_processes", cgroup.tree.unread);
  WriteKinds(json, cgroup.tree.kinds);
  WriteOptional(json, "bytes_per_second", cgroup.tree.rate);
  WriteOptional(json, "charged_bytes", cgroup.reading.charged);
  WriteIf(json, "held_bytes", cgroup.reading.charged.has_value(), cgroup.reading.held);
  WriteOptional(json, "held_bytes_per_second", cgroup.held_rate);
  WriteOptional(json, "limit_bytes", cgroup.limit);
  WriteIf(json, "limit_from", cgroup.limit.has_value(), cgroup.limit_from);
  WriteOptional(json, "time_left_ns", cgroup.time_left);
  WriteIf(json, "time_left_from", cgroup.time_left.has_value(), cgroup.time_left_from);
}

void WriteProcess(JsonWriter& json, const ProcessUsage& process, Nanos now) {
  const ProcessReading& reading = process.reading;
  json.Member("pid", reading.pid);
  json.Member("ppid", reading.parent);
  json.Member("command", reading.command);
  json.Member("cgroup", reading.cgroup);
  WriteIf(json, "libtorch", reading.kinds.has_value(), reading.has_libtorch);
  json.Member("rss_bytes", reading.rss);
  WriteKinds(json, reading.kinds);
  WriteOptional(json, "bytes_per_second", process.rate);
  WriteIf(json, "tree_bytes", process.tree.read > 0, process.tree.kinds.resident());
  WriteOptional(json, "tree_bytes_per_second", process.tree.rate);
  WriteIf(json, "age_ns", reading.kinds.has_value(), now - reading.read_at);
}

}  // namespace

std::string FormatTopJson(const MachineUsage& usage, TopOrder order) {
  const std::vector<TopRow> rows = TopRows(usage, order, {.all_open = true});
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", 1);
    json.Member("monotonic_ns", usage.time);
    WriteMachine(json, usage);
    json.Key("cgroups").Array([&] {
      for (const TopRow& row : rows) {
        if (row.cgroup != nullptr) json.Object([&] { WriteCgroup(json, *row.cgroup); });
      }
    });
    json.Key("processes").Array([&] {
      for (const TopRow& row : rows) {
        if (row.process == nullptr) continue;
        json.Object([&] { WriteProcess(json, *row.process, usage.time); });
      }
    });
    json.Key("warnings").Array([&] {
      for (const std::string& warning : usage.warnings) json.Value(warning);
    });
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
