// The commands, and what the command line tells them. Each returns the exit status, or an error.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/query.h"
#include "analysis/sort_key.h"
#include "base/status.h"
#include "base/units.h"
#include "output/top_order.h"

namespace torchtrace {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;

struct ReportOptions {
  Query query;
  std::optional<Measure> sort_by;
  std::optional<size_t> rows;  // 0 is all.
  bool json = false;
};

struct RecordCommand {
  // One of these three says what to trace.
  std::vector<pid_t> pids;
  std::vector<std::string> command;
  bool all = false;
  std::string cgroup;  // Limits `all`.
  std::optional<Nanos> duration;
  std::optional<Nanos> wait;
  bool no_pause = false;
  std::optional<double> budget;  // A share of the job's time. Nothing for an exact recording.
  bool heap = false;
  bool inject = false;
  bool finalize_cupti = false;
  std::optional<uint64_t> max_size;
  Schedule schedule;
  std::string output;
  ReportOptions report;
};

struct ReportCommand {
  std::string file;
  ReportOptions report;
};

struct MemoryCommand {
  std::string file;
  Query query;
  std::optional<size_t> rows;
  bool json = false;
};

struct ExportCommand {
  std::string file;
  // Names, since one that is valid may ask for data that the capture lacks.
  std::string format;
  std::string metric = "cpu";
  Query query;
  // Whose memory timeline.
  std::optional<pid_t> pid;
  std::string device;
  std::string output;
};

struct SnapshotCommand {
  std::vector<pid_t> pids;
  std::optional<size_t> rows;
  bool json = false;
};

struct TopCommand {
  std::string cgroup;
  Nanos interval = kSecond;
  TopOrder sort_by = TopOrder::kTotal;
  bool once = false;
  bool json = false;
};

struct DoctorCommand {
  std::optional<pid_t> pid;
  bool json = false;
};

// --help and --version.
struct PrintCommand {
  std::string text;
};

using Command = std::variant<RecordCommand, ReportCommand, MemoryCommand, ExportCommand,
                             SnapshotCommand, TopCommand, DoctorCommand, PrintCommand>;

absl::StatusOr<int> Run(const RecordCommand& command);
absl::StatusOr<int> Run(const ReportCommand& command);
absl::StatusOr<int> Run(const MemoryCommand& command);
absl::StatusOr<int> Run(const ExportCommand& command);
absl::StatusOr<int> Run(const SnapshotCommand& command);
absl::StatusOr<int> Run(const TopCommand& command);
absl::StatusOr<int> Run(const DoctorCommand& command);
absl::StatusOr<int> Run(const PrintCommand& command);

}  // namespace torchtrace
