// Short ways to write and collect records.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "analysis/op_chains.h"  // Its kEmpty must come before the one below.
#include "analysis/query.h"
#include "analysis/report.h"
#include "capture/records.h"

namespace torchtrace {

inline constexpr ProcessId kProcess{1};
inline constexpr ThreadId kMain{kProcess, 100};
inline constexpr ThreadId kWorker{kProcess, 101};
inline constexpr NameId kLinear{1};
inline constexpr NameId kAddmm{2};
inline constexpr NameId kEmpty{3};

struct RecordList final : RecordSink {
  void Consume(const Record& record) override { records.push_back(record); }

  template <typename R>
  std::vector<R> All() const {
    std::vector<R> found;
    for (const Record& record : records) {
      if (const R* typed = std::get_if<R>(&record)) found.push_back(*typed);
    }
    return found;
  }

  std::vector<Record> records;
};

// Records that an analysis can read as often as it would a capture.
struct RecordSource {
  absl::Status operator()(RecordSink& sink) const {
    for (const Record& record : records) sink.Consume(record);
    return absl::OkStatus();
  }
  Survey Surveyed(const Query& query = {}) const { return SurveyCapture(query, *this).value(); }

  std::vector<Record> records;
};

inline Record Enter(Nanos time, NameId name, ThreadId thread = kMain) {
  return OpEnter{.time = time, .thread = thread, .name = name};
}

inline Record Exit(Nanos time, ThreadId thread = kMain) {
  return OpExit{.time = time, .thread = thread};
}

// A whole recording of one process, from time 0 to `end`.
inline std::vector<Record> Recording(const std::vector<Record>& events, Nanos end = 1000) {
  std::vector<Record> records = {CaptureInfo{.host = "host"},
                                 Name{kLinear, "aten::linear"},
                                 Name{kAddmm, "aten::addmm"},
                                 Name{kEmpty, "aten::empty"},
                                 ProcessStart{0, kProcess, 100, "python train.py"},
                                 SourceChange{0, kProcess, Source::kOps, true}};
  records.insert(records.end(), events.begin(), events.end());
  records.emplace_back(ProcessEnd{end, kProcess});
  records.emplace_back(CaptureEnd{end});
  return records;
}

inline Report ReportOf(const std::vector<Record>& records) {
  ReportBuilder builder;
  for (const Record& record : records) builder.Consume(record);
  return builder.Build();
}

// All zero if there is no such row.
inline OpRow RowOf(const std::vector<OpRow>& rows, const std::string& name) {
  for (const OpRow& row : rows) {
    if (row.name == name) return row;
  }
  return {};
}

}  // namespace torchtrace
