#include "output/diff_json.h"

#include <array>

#include "output/change_text.h"
#include "output/finding_output.h"
#include "output/report_json.h"

namespace torchtrace {
namespace {

void WriteChangeMembers(JsonWriter& json, const FigureChange& change, FigureUnit unit) {
  constexpr std::array kVerdicts = {"same", "more", "less", "unknown"};
  const auto write = [&](const char* key, double value, bool is_known) {
    json.Key(key);
    if (!is_known) return json.Null();
    return unit == FigureUnit::kCount ? json.Value(value) : json.Value(Scaled(uint64_t{1}, value));
  };
  write("before", change.before.value, change.before.is_known);
  write("after", change.after.value, change.after.is_known);
  write("noise", change.noise, change.verdict != Verdict::kUnknown);
  json.Member("verdict", kVerdicts.at(static_cast<size_t>(change.verdict)));
}

void WriteRowChange(JsonWriter& json, const RowChange& change, const Grouping& grouping) {
  constexpr std::array<std::pair<const char*, Measure>, 9> kFields = {
      {{"count", Measure::kCount},
       {"self_cpu_ns", Measure::kSelfTime},
       {"cpu_ns", Measure::kTotalTime},
       {"self_gpu_ns", Measure::kSelfGpuTime},
       {"gpu_ns", Measure::kTotalGpuTime},
       {"allocated_bytes", Measure::kAllocated},
       {"self_allocated_bytes", Measure::kSelfAllocated},
       {"gpu_allocated_bytes", Measure::kGpuAllocated},
       {"launches", Measure::kLaunches}}};
  json.Member("name", change.row.name);
  for (const auto& [key, row] :
       {std::pair("before", &change.before), std::pair("after", &change.after)}) {
    json.Key(key);
    *row ? WriteRow(json, **row, grouping) : json.Null();
  }
  json.Member("verdict", change.presence == Presence::kNew    ? "new"
                         : change.presence == Presence::kGone ? "gone"
                         : change.is_changed                  ? "changed"
                                                              : "same");
  json.Key("changes").Object([&] {
    for (const auto& field : kFields) {
      json.Key(field.first).Object([&] {
        WriteChangeMembers(json, change.figures[field.second], UnitOf(field.second));
      });
    }
  });
}

void WriteComparedCapture(JsonWriter& json, const ComparedCapture& capture, bool per_step) {
  const Report& report = capture.costs.capture.report;
  json.Object([&] {
    json.Member("file", capture.name);
    json.Member("steps", report.steps.count);
    json.Member("compared_steps", per_step ? Scaled(uint64_t{1}, capture.costs.steps) : 0);
    json.Member("duration_ns", report.coverage.duration);
    json.Member("coverage", report.coverage.TracedShare());
    json.Member("estimated", report.estimated);
    json.Member("lost_events", report.coverage.lost_events);
    json.Member("queued_share", capture.costs.queued_share);
  });
}

void WriteTotalChanges(JsonWriter& json, std::string_view key,
                       const std::vector<TotalChange>& totals) {
  json.Key(key).Objects(totals, [&](const TotalChange& total) {
    json.Member("name", KeyOf(total));
    WriteChangeMembers(json, total.change, UnitOf(total));
    if (total.kind != TotalChange::Kind::kPeak) return;
    json.Member("device", total.device);
    json.Member("before_is_lower_bound", total.before_is_lower_bound);
    json.Member("after_is_lower_bound", total.after_is_lower_bound);
  });
}

void WriteFindingChanges(JsonWriter& json, const CaptureDiff& diff) {
  json.Key("findings").Array([&] {
    for (const auto& part :
         {std::pair("new", &FindingChanges::came), std::pair("gone", &FindingChanges::went),
          std::pair("same", &FindingChanges::stayed)}) {
      const auto write = [&](const FindingChanges& changes, FindingSubject subject) {
        for (const Finding& finding : changes.*part.second) {
          json.Object([&] {
            json.Member("verdict", part.first);
            WriteFindingMembers(json, finding, subject);
          });
        }
      };
      write(diff.on_memory, FindingSubject::kMemory);
      write(diff.on_time, FindingSubject::kTime);
    }
  });
}

}  // namespace

std::string FormatDiffJson(const CaptureDiff& diff, size_t rows,
                           const std::optional<GateResult>& gate) {
  const Grouping& grouping = diff.after.costs.capture.report.grouping;
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", 1);
    json.Member("per_step", diff.per_step);
    json.Member("changed", diff.has_change());
    WriteComparedCapture(json.Key("before"), diff.before, diff.per_step);
    WriteComparedCapture(json.Key("after"), diff.after, diff.per_step);
    WriteTotalChanges(json, "totals", diff.totals);
    json.Key("ops").Objects(
        diff.rows, [&](const RowChange& row) { WriteRowChange(json, row, grouping); }, rows);
    const auto write_outside = [&](const OutsideChange& outside) {
      json.Member("function", outside.longest.line.function);
      json.Member("activity", KeyOf(outside.longest.activity));
      json.Member("location", outside.longest.line.location);
      json.Member("callee", outside.longest.line.callee);
      WriteChangeMembers(json, outside.change, FigureUnit::kTime);
    };
    json.Key("outside_ops").Objects(diff.outside, write_outside, rows);
    WriteFindingChanges(json, diff);
    json.Key("warnings").Array([&] {
      for (const std::string& warning : diff.warnings) json.Value(warning);
    });
    if (!gate) return;
    json.Key("fail_above").Object([&] {
      json.Member("limit", gate->limit);
      WriteTotalChanges(json, "failed", gate->failed);
      WriteTotalChanges(json, "unsure", gate->unsure);
    });
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
