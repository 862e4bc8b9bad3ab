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
#include "cli/http_server.h"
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
  std::vector<std::string> files;  // Several are the ranks of one job.
  ReportOptions report;
};

struct DiffCommand {
  std::string before;
  std::string after;
  ReportOptions report;
  std::optional<double> fail_above;  // A share.
  std::string flame_graph;           // Where to write it, if anywhere.
  std::optional<std::string> metric;
};

struct MemoryCommand {
  std::string file;
  Query query;
  std::optional<size_t> rows;
  bool json = false;
};

struct ExportCommand {
  std::string file;
  std::vector<std::string> other_ranks;  // Further captures of the same job.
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

struct ServeCommand {
  ListenAddress listen;
  std::string cgroup;
  double budget = 0.01;
  std::string folder = "torchtrace-flight";  // For the flight recorder and what is saved of it.
  uint64_t max_size = uint64_t{64} << 20;
  uint64_t max_disk = uint64_t{1} << 30;
};

struct DoctorCommand {
  std::optional<pid_t> pid;
  bool json = false;
};

// --help and --version.
struct PrintCommand {
  std::string text;
};

using Command =
    std::variant<RecordCommand, ReportCommand, DiffCommand, MemoryCommand, ExportCommand,
                 SnapshotCommand, TopCommand, ServeCommand, DoctorCommand, PrintCommand>;

absl::StatusOr<int> Run(const RecordCommand& command);
absl::StatusOr<int> Run(const ReportCommand& command);
absl::StatusOr<int> Run(const DiffCommand& command);
absl::StatusOr<int> Run(const MemoryCommand& command);
absl::StatusOr<int> Run(const ExportCommand& command);
absl::StatusOr<int> Run(const SnapshotCommand& command);
absl::StatusOr<int> Run(const TopCommand& command);
absl::StatusOr<int> Run(const ServeCommand& command);
absl::StatusOr<int> Run(const DoctorCommand& command);
absl::StatusOr<int> Run(const PrintCommand& command);

}  // namespace torchtrace
