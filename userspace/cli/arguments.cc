#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/metric.h"
#include "capture/writer.h"
#include "cli/export_target.h"
#include "output/export_format.h"

namespace torchtrace {
namespace {

constexpr const char* kSummary =
    R"(Shows where a running PyTorch job's time and memory go. The job needs no change or restart.

  sudo torchtrace -p PID [options]         trace a running job until Ctrl-C
  sudo torchtrace [options] -- COMMAND...  start a command and trace it
  sudo torchtrace -a [options]             trace every PyTorch process
  sudo torchtrace snapshot -p PID          list its tensors and threads now, with no probes
  sudo torchtrace top                      watch the whole machine's memory
  sudo torchtrace serve                    stay on, for Prometheus and pprof
  torchtrace report FILE [options]         print a capture's table again
  torchtrace memory FILE [options]         show its memory: timeline, peak and what grows
  torchtrace diff BEFORE AFTER [options]   show what a change did to time and memory
  torchtrace export FILE [options]         write it as a flame graph, a trace or a table
)";

constexpr std::string_view kTopOrders =
    "total, growth, time_left, anonymous, shared, files, swap or name";

absl::Status UsageError(std::string_view cause,
                        std::string_view remedy = "See `torchtrace --help`.") {
  return Problem(absl::StatusCode::kInvalidArgument, cause, remedy);
}

// Decimal only: CLI11 would read 010 as 8.
template <typename T>
absl::StatusOr<T> ParseNumber(std::string_view text, T least, std::string_view what) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    return UsageError(fmt::format("'{}' is not {}", text, what),
                      fmt::format("Give a whole number, {} or more.", least));
  }
  return number;
}

absl::StatusOr<pid_t> ParsePid(std::string_view text) {
  return ParseNumber<pid_t>(text, 1, "a PID");
}

absl::StatusOr<size_t> ParseRows(std::string_view text) {
  return ParseNumber<size_t>(text, 0, "a number of rows");
}

absl::StatusOr<uint64_t> ParseMaxSize(std::string_view text) {
  TT_ASSIGN_OR_RETURN(const uint64_t bytes, ParseBytes(text));
  if (bytes >= kSmallestRing) return bytes;
  return UsageError(fmt::format("{} is too small for a capture", FormatBytes(bytes)),
                    "Give 1M or more. A number with no unit is bytes.");
}

// As a share.
absl::StatusOr<double> ParsePercent(std::string_view text, double most, std::string_view remedy) {
  std::string_view number = text;
  if (number.ends_with('%')) number.remove_suffix(1);
  double percent = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), percent);
  if (error == std::errc() && end == number.data() + number.size() && percent >= 0 &&
      percent <= most)
    return percent / 100;
  return UsageError(fmt::format("'{}' is not a percentage", text), remedy);
}

absl::StatusOr<double> ParseBudget(std::string_view text) {
  return ParsePercent(text, 1000,
                      "Give a number from 0 to 1000, such as 5 or 0.5. --exact has no limit.");
}

absl::StatusOr<double> ParseRise(std::string_view text) {
  return ParsePercent(text, std::numeric_limits<double>::max(),
                      "Give a number from 0 up, such as 10.");
}

// A file that is written beside the result.
absl::StatusOr<std::string> ParseSideFile(const std::string& path) {
  if (!path.empty() && path != kStandardOutput) return path;
  return UsageError("it needs a file's name", "Standard output is taken by the result.");
}

// A name that is known but has no data is not wrong usage, and is left for the command to refuse.
template <auto Parse>
absl::StatusOr<std::string> KnownName(const std::string& text) {
  const absl::Status status = Parse(text).status();
  if (absl::IsInvalidArgument(status)) return status;
  return text;
}

// From a list such as "a, b or c".
std::vector<std::string> WordsOfList(std::string_view list) {
  return absl::StrSplit(absl::StrReplaceAll(std::string(list), {{" or ", ", "}}), ", ");
}

std::vector<std::string> ChoicesOf(const std::string& command, const std::string& option) {
  if (option == "format") return WordsOfList(kExportFormats);
  if (option == "metric") return WordsOfList(kMetricNames);
  if (option == "group-by") return WordsOfList("shapes, stack, module, thread or process");
  if (option == "sort-by") return command == "top" ? WordsOfList(kTopOrders) : SortKeyNames();
  return {};
}

CommandGrammar GrammarOf(const CLI::App& app, const std::string& name) {
  CommandGrammar command{.name = name, .help = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      command.operands.push_back({.name = option->get_name(),
                                  .is_required = option->get_required(),
                                  .repeats = option->get_items_expected_max() > 1});
      continue;
    }
    const std::string& long_name = option->get_lnames().front();
    command.options.push_back(
        {.letter = option->get_snames().empty() ? "" : option->get_snames().front(),
         .name = long_name,
         .value = option->get_items_expected_max() == 0 ? "" : option->get_type_name(),
         .choices = ChoicesOf(name, long_name),
         .help = option->get_description()});
  }
  return command;
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "torchtrace " TORCHTRACE_VERSION);
    app_.require_subcommand(0, 1);
    AddRecording();
    AddReport();
    AddDiff();
    AddMemory();
    AddExport();
    AddSnapshot();
    AddTop();
    AddServe();
    AddDoctor();
  }

  absl::StatusOr<Command> Parse(std::vector<std::string> arguments) {
    const auto separator = std::find(arguments.begin(), arguments.end(), "--");
    const bool launches = separator != arguments.end() && !NamesSubcommand(arguments.front());
    if (launches) {
      record_.command.assign(separator + 1, arguments.end());
      arguments.erase(separator, arguments.end());
    }
    std::reverse(arguments.begin(), arguments.end());
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForHelp&) {
      return PrintCommand{app_.help()};
    } catch (const CLI::CallForVersion& version) {
      return PrintCommand{fmt::format("{}\n", version.what())};
    } catch (const CLI::ExtrasError& error) {
      return UsageError(error.what(),
                        "A PID follows -p, and a command to trace follows --. See "
                        "`torchtrace --help`.");
    } catch (const CLI::ParseError& error) {
      return UsageError(error.what());
    }
    TT_RETURN_IF_ERROR(bad_value_);
    return app_.get_subcommands().empty() ? Recording(launches) : Subcommand(launches);
  }

  Grammar Describe() const {
    Grammar grammar{.recording = GrammarOf(app_, "")};
    for (const CLI::App* sub : app_.get_subcommands([](const CLI::App*) { return true; }))
      grammar.subcommands.push_back(GrammarOf(*sub, sub->get_name()));
    return grammar;
  }

 private:
  bool NamesSubcommand(const std::string& word) {
    return !app_.get_subcommands([&](CLI::App* sub) { return sub->get_name() == word; }).empty();
  }

  absl::StatusOr<Command> Subcommand(bool launches) {
    const CLI::App* chosen = app_.get_subcommands().front();
    if (launches || !app_.parse_order().empty()) {
      return UsageError(
          fmt::format("`{}` must come first, before its options", chosen->get_name()));
    }
    if (chosen->get_name() == "report") return report_;
    if (chosen->get_name() == "diff") return Diffing();
    if (chosen->get_name() == "memory") return memory_;
    if (chosen->get_name() == "export") return Exporting();
    if (chosen->get_name() == "snapshot") return snapshot_;
    if (chosen->get_name() == "top") return top_;
    if (chosen->get_name() == "serve") return Serving();
    return doctor_;
  }

  absl::StatusOr<Command> Serving() {
    if (serve_.folder.empty()) return UsageError("-o names nothing", "Give it a folder.");
    // A copy has one segment more than the flight recorder.
    if (serve_.max_disk / 3 >= serve_.max_size) return serve_;
    return UsageError(fmt::format("--max-disk {} leaves no room to save a flight recorder of {}",
                                  FormatBytes(serve_.max_disk), FormatBytes(serve_.max_size)),
                      "Make it at least three times --max-size.");
  }

  absl::StatusOr<Command> Diffing() {
    if (diff_.metric && diff_.flame_graph.empty())
      return UsageError("--metric is for --flamegraph", "Add --flamegraph OUT, or use --sort-by.");
    return diff_;
  }

  absl::StatusOr<Command> Exporting() {
    if (!export_.other_ranks.empty() && export_.format != "tensorboard") {
      return UsageError("several captures are for --format tensorboard",
                        "Export each of them alone.");
    }
    if (export_.query.grouping != Grouping{} && export_.format != "csv") {
      return UsageError("--group-by is for --format csv",
                        "Leave it out: the other formats keep every stack or every call.");
    }
    if ((export_.pid || !export_.device.empty()) && export_.format != "memory-timeline") {
      return UsageError(
          fmt::format("{} is for --format memory-timeline", export_.pid ? "--pid" : "--device"),
          "Leave it out: the other formats hold every process.");
    }
    const absl::StatusOr<Metric> metric = ParseMetric(export_.metric);
    if (export_.format == "csv" && metric.ok() && (IsOfMemory(*metric) || IsSampled(*metric))) {
      return UsageError(fmt::format("the report's rows have no figure for {}", export_.metric),
                        IsSampled(*metric)
                            ? "Use --format folded, or `torchtrace report FILE --json`."
                            : "Use --format folded, or `torchtrace memory FILE --json`.");
    }
    if (export_.output.empty()) return UsageError("-o names nothing", "Give it a path.");
    if (export_.output == kStandardOutput && export_.format == "tensorboard") {
      return UsageError("--format tensorboard writes a folder", "Use -o to name one.");
    }
    return export_;
  }

  absl::StatusOr<Command> Recording(bool launches) {
    if (launches && record_.command.empty()) return UsageError("no command follows --");
    const std::array targets = {launches, !record_.pids.empty(), record_.all};
    const auto target_count = std::count(targets.begin(), targets.end(), true);
    if (target_count > 1) return UsageError("give only one of -p PID, -a and -- COMMAND");
    if (!record_.cgroup.empty() && !record_.all) return UsageError("--cgroup limits -a", "Add -a.");
    if (record_.inject && launches)
      return UsageError("--inject is for a job that runs already",
                        "Leave it out: a command gets the shim by itself.");
    if (target_count == 0) {
      return UsageError(
          "nothing to trace",
          "Give -p PID for a running job, -a for all, or -- COMMAND to start one. See "
          "`torchtrace --help`.");
    }
    TT_RETURN_IF_ERROR(SettleBudget());
    return record_;
  }

  absl::Status SettleBudget() {
    constexpr double kDefaultBudget = 0.05;
    const std::string_view needs_all = is_exact_                     ? "--exact"
                                       : record_.heap                ? "--heap"
                                       : record_.schedule.active > 0 ? "--schedule"
                                                                     : "";
    if (record_.budget && !needs_all.empty()) {
      return UsageError(fmt::format("{} traces every op, whatever it costs", needs_all),
                        "Leave out either it or --budget.");
    }
    if (record_.budget == 0 && record_.inject)
      return UsageError("kernel times need uprobes, and --budget 0 has none", "Give a budget.");
    if (needs_all.empty()) record_.budget = record_.budget.value_or(kDefaultBudget);
    return absl::OkStatus();
  }

  template <typename Target, typename Parse>
  CLI::Option* AddValue(CLI::App& app, const std::string& names, const char* type, Target& target,
                        Parse parse, const std::string& help) {
    const auto store = [this, &target, parse, names](const std::string& text) {
      auto value = parse(text);
      bad_value_.Update(Explain(value.status(), names.substr(names.rfind(',') + 1)));
      if (value.ok()) target = *std::move(value);
    };
    return app.add_option_function<std::string>(names, store, help)->type_name(type);
  }

  CLI::Option* AddPids(CLI::App& app, std::vector<pid_t>& pids, const std::string& help) {
    const auto store = [this, &pids](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const absl::StatusOr<pid_t> pid = ParsePid(text);
        if (pid.ok()) pids.push_back(*pid);
        bad_value_.Update(Explain(pid.status(), "--pid"));
      }
    };
    return app.add_option_function<std::vector<std::string>>("-p,--pid", store, help)
        ->delimiter(',')
        ->type_name("PID");
  }

  void AddRecording() {
    AddPids(app_, record_.pids, "Processes to trace, with their descendants");
    app_.add_flag("-a,--all", record_.all, "Every PyTorch process, those that start later too");
    app_.add_option("--cgroup", record_.cgroup, "Limit -a to this cgroup and those below it")
        ->type_name("PATH");
    AddValue(app_, "-d,--duration", "TIME", record_.duration, ParseDuration,
             "How long: 10, 500ms, 2m. Default: until Ctrl-C or exit");
    app_.add_option("-o,--output", record_.output,
                    "The capture. Default: torchtrace-PID-TIME.ttrace")
        ->type_name("FILE");
    AddValue(app_, "--budget", "PERCENT", record_.budget, ParseBudget,
             "The most that tracing may slow the job. Default: 5. 0 is sampling alone");
    app_.add_flag("--exact", is_exact_, "Every op and tensor, whatever it costs");
    app_.add_flag("--heap", record_.heap, "Also malloc and free, which slows the job severalfold");
    app_.add_flag("--inject", record_.inject,
                  "Load the CUPTI shim into a running job, for kernel times");
    app_.add_flag("--finalize-cupti", record_.finalize_cupti,
                  "Shut CUPTI down in the job afterwards. Risky with CUDA graphs before CUDA 12.6");
    AddValue(app_, "--max-size", "SIZE", record_.max_size, ParseMaxSize,
             "Keep only the latest SIZE of the capture: 200M, 2G");
    AddValue(app_, "--wait", "TIME", record_.wait, ParseDuration,
             "How long to wait for libtorch to be loaded. With -p, the default is -d, or else 5s");
    AddValue(app_, "--schedule", "SPEC", record_.schedule, ParseSchedule,
             "Record by steps: skip_first=5,wait=1,warmup=1,active=3,repeat=2");
    app_.add_flag("--no-pause", record_.no_pause,
                  "Use no ptrace on COMMAND. Its first ops may be missed");
    AddReportOptions(app_, record_.report);
  }

  void AddReport() {
    CLI::App& report = *app_.add_subcommand("report", "Print the op table of a capture (no root)");
    report.add_option("FILE", report_.files, "The capture, or those of a job's machines or ranks")
        ->required()
        ->type_name("");
    AddReportOptions(report, report_.report);
  }

  void AddDiff() {
    CLI::App& command =
        *app_.add_subcommand("diff", "Compare two captures, step for step (no root)");
    command.add_option("BEFORE", diff_.before, "The older capture")->required()->type_name("");
    command.add_option("AFTER", diff_.after, "The newer one")->required()->type_name("");
    AddValue(command, "--fail-above", "PERCENT", diff_.fail_above, ParseRise,
             "Exit with 1 if time or bytes per step, or a peak, rose by more than this and by more "
             "than noise");
    AddValue(command, "--flamegraph", "OUT", diff_.flame_graph, ParseSideFile,
             "Also write a differential flame graph, as SVG");
    AddValue(command, "--metric", "METRIC", diff_.metric, KnownName<ParseMetric>,
             fmt::format("What weighs the flame graph's stacks: {}. Default: cpu", kMetricNames));
    AddReportOptions(command, diff_.report);
  }

  void AddMemory() {
    CLI::App& command = *app_.add_subcommand(
        "memory", "Show a capture's memory: the timeline, the peak and what grows (no root)");
    command.add_option("FILE", memory_.file, "The capture")->required()->type_name("");
    AddScopeOptions(command, memory_.query);
    AddValue(command, "--rows", "N", memory_.rows, ParseRows,
             "Rows in each list; 0 is all, of every process. Default: 8, in JSON all");
    command.add_flag("--json", memory_.json, "Print JSON");
  }

  void AddExport() {
    CLI::App& command = *app_.add_subcommand(
        "export", "Write a capture as a web page, or in another tool's format (no root)");
    command.add_option("FILE", export_.file, "The capture")->required()->type_name("");
    command.add_option("MORE", export_.other_ranks, "For tensorboard, the job's other captures")
        ->type_name("");
    AddValue(command, "--format", "FORMAT", export_.format, KnownName<ParseExportFormat>,
             std::string(kExportFormats))
        ->required();
    AddValue(command, "--metric", "METRIC", export_.metric, KnownName<ParseMetric>,
             fmt::format("What weighs a stack: {}. Default: cpu", kMetricNames));
    AddValue(command, "--pid", "PID", export_.pid, ParsePid,
             "For memory-timeline, the process. Default: the one with the highest peak");
    command.add_option("--device", export_.device, "For memory-timeline, the device: cpu, cuda:0")
        ->type_name("DEVICE");
    command
        .add_option("-o,--output", export_.output,
                    "The file, gzipped if it ends in .gz, or - for standard output. For "
                    "tensorboard, a folder")
        ->required()
        ->type_name("OUT");
    AddQueryOptions(command, export_.query);
  }

  void AddSnapshot() {
    CLI::App& command = *app_.add_subcommand(
        "snapshot", "Show what is in a job's memory now, and where each thread is (no probes)");
    AddPids(command, snapshot_.pids, "Processes to read, with their descendants")->required();
    AddValue(command, "--rows", "N", snapshot_.rows, ParseRows,
             "Tensors to list for each process; 0 is all. Default: 10, in JSON all");
    command.add_flag("--json", snapshot_.json, "Print JSON");
  }

  void AddTop() {
    CLI::App& command = *app_.add_subcommand(
        "top", "Show the machine's memory by cgroup, process and kind, live (no probes)");
    command.add_flag("--once", top_.once, "Take two readings, print the second and exit");
    command.add_flag("--json", top_.json, "Print JSON, a line for each reading");
    command.add_option("--cgroup", top_.cgroup, "List only this cgroup and those below it")
        ->type_name("PATH");
    AddValue(command, "--interval", "TIME", top_.interval, ParseDuration,
             "The time between readings. Default: 1s");
    AddValue(command, "--sort-by", "KEY", top_.sort_by, ParseTopOrder,
             fmt::format("{}. Default: total", kTopOrders));
  }

  void AddServe() {
    CLI::App& command = *app_.add_subcommand(
        "serve", "Trace every PyTorch process for good, and serve metrics and profiles");
    AddValue(command, "--listen", "ADDR", serve_.listen, ParseListenAddress,
             "Where to serve HTTP. Default: 127.0.0.1:9753");
    command.add_option("--cgroup", serve_.cgroup, "Trace only this cgroup and those below it")
        ->type_name("PATH");
    AddValue(command, "--budget", "PERCENT", serve_.budget, ParseBudget,
             "The most that tracing may slow a job. Default: 1. 0 is sampling alone");
    command
        .add_option("-o,--output", serve_.folder,
                    "The folder for the flight recorder. Default: torchtrace-flight")
        ->type_name("PATH");
    AddValue(command, "--max-size", "SIZE", serve_.max_size, ParseMaxSize,
             "The flight recorder's size. Default: 64M");
    AddValue(command, "--max-disk", "SIZE", serve_.max_disk, ParseBytes,
             "The most that it and its saves may take. The oldest are deleted. Default: 1G");
  }

  void AddDoctor() {
    CLI::App& doctor =
        *app_.add_subcommand("doctor", "Say what works here, and how to mend the rest");
    AddValue(doctor, "-p,--pid", "PID", doctor_.pid, ParsePid,
             "Check this job too, with no probes");
    doctor.add_flag("--json", doctor_.json, "Print JSON");
  }

  void AddQueryOptions(CLI::App& app, Query& query) {
    AddValue(app, "--group-by", "WHAT", query.grouping, ParseGrouping,
             "shapes, stack[:N], module, thread or process; several with commas");
    AddScopeOptions(app, query);
  }

  void AddScopeOptions(CLI::App& app, Query& query) {
    app.add_option("--label", query.label, "Only what ran under this label")->type_name("NAME");
    AddValue(app, "--steps", "A:B", query.steps, ParseStepRange,
             "Only steps A to B-1, counted from 0");
    app.add_option("--step-on", query.step_on,
                   "The label or op that ends a step. Default: found by itself")
        ->type_name("NAME");
  }

  void AddReportOptions(CLI::App& app, ReportOptions& options) {
    AddQueryOptions(app, options.query);
    AddValue(app, "--sort-by", "KEY", options.sort_by, ParseSortKey,
             "A torch.profiler sort key. Default: self_cuda_time_total if there are kernel times, "
             "else self_cpu_time_total");
    AddValue(app, "--rows", "N", options.rows, ParseRows,
             "Rows to show; 0 is all. Default: 25, in JSON all");
    app.add_flag("--json", options.json, "Print JSON");
  }

  CLI::App app_{kSummary, "torchtrace"};
  RecordCommand record_;
  ReportCommand report_;
  DiffCommand diff_;
  MemoryCommand memory_;
  ExportCommand export_;
  SnapshotCommand snapshot_;
  TopCommand top_;
  ServeCommand serve_;
  DoctorCommand doctor_;
  bool is_exact_ = false;
  absl::Status bad_value_;
};

}  // namespace

absl::StatusOr<Command> ParseArguments(std::vector<std::string> arguments) {
  return Parser().Parse(std::move(arguments));
}

Grammar DescribeArguments() { return Parser().Describe(); }

}  // namespace torchtrace
