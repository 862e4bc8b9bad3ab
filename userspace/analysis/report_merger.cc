#include "analysis/report_merger.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "analysis/straggler.h"

namespace torchtrace {
namespace {

template <typename T>
void Accumulate(T& sum, T more) {
  sum = SaturatingAdd(sum, more);
}

template <typename T>
void MoveToEnd(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

absl::Status ReportMerger::Add(size_t capture, const std::string& file, Report report) {
  TT_RETURN_IF_ERROR(CheckWorldSize(file, report.ranks));
  if (captures_++ == 0) {
    sum_.grouping = report.grouping;
    sum_.label = report.label;
    sum_.coverage.info = report.coverage.info;
  }
  const size_t owner = sum_.grouping.process || sum_.grouping.thread ? capture : 0;
  AddRows(std::move(report.ops), owner, ops_);
  AddRows(std::move(report.partial_ops), owner, partial_ops_);
  sum_.outside_ops += report.outside_ops;
  sum_.estimated |= report.estimated;
  AddCoverage(file, report);
  TakeSteps(capture, report);
  AddTime(std::move(report.time));
  AddGpu(std::move(report.gpu));
  AddFindings(file, report);
  for (RankRow& row : report.ranks.rows) {
    row.profile.capture = capture;
    row.profile.file = file;
    profiles_.push_back(std::move(row.profile));
  }
  return absl::OkStatus();
}

absl::Status ReportMerger::CheckWorldSize(const std::string& file, const RankReport& ranks) {
  if (ranks.is_numbered_by_order) return absl::OkStatus();
  for (const RankRow& row : ranks.rows) {
    const uint32_t size = row.profile.process.rank.world_size;
    if (size == 0) continue;
    if (!world_size_) world_size_ = {size, file};
    if (size == world_size_->first) continue;
    return Problem(absl::StatusCode::kInvalidArgument,
                   fmt::format("{} is of a job of {}, and {} of one of {}", world_size_->second,
                               FormatCountOf(world_size_->first, "rank"), file, size),
                   "Give the captures of one job. To compare two runs, use `torchtrace diff`.");
  }
  return absl::OkStatus();
}

void ReportMerger::AddRows(std::vector<OpRow> rows, size_t owner, MergedRows& merged) {
  for (OpRow& row : rows) {
    const auto [entry, is_new] = merged.try_emplace({IdentityOf(row), owner});
    if (row.top_line) {
      auto& line = entry->second.top_lines.try_emplace(row.top_line->Location(), 0, *row.top_line)
                       .first->second;
      Accumulate(line.first, SaturatingAdd(row.total.time, row.total.gpu.time));
    }
    OpRow& sum = entry->second.row;
    if (is_new) {
      sum = std::move(row);
      continue;
    }
    Accumulate(sum.count, row.count);
    Accumulate(sum.exceptions, row.exceptions);
    Accumulate(sum.pool_time, row.pool_time);
    sum.total += row.total;
    sum.self += row.self;
    sum.is_sampled |= row.is_sampled;
  }
}

std::vector<OpRow> ReportMerger::FinishRows(MergedRows merged) {
  std::vector<OpRow> rows;
  rows.reserve(merged.size());
  for (auto& identified : merged) {
    MergedRow& entry = identified.second;
    const auto top = std::ranges::max_element(entry.top_lines, {},
                                              [](const auto& line) { return line.second.first; });
    if (top != entry.top_lines.end()) entry.row.top_line = top->second.second;
    rows.push_back(std::move(entry.row));
  }
  return rows;
}

void ReportMerger::AddCoverage(const std::string& file, const Report& report) {
  const Coverage& more = report.coverage;
  Coverage& sum = sum_.coverage;
  // The largest budget stands for them. An exact recording has none.
  sum.info.budget = std::max(sum.info.budget, more.info.budget);
  sum.duration = std::max(sum.duration, more.duration);
  sum.overhead = std::max(sum.overhead, more.overhead);
  sum.time += more.time;
  Accumulate(sum.probe_time, more.probe_time);
  for (const auto count :
       {&Coverage::process_count, &Coverage::missed_processes, &Coverage::lost_events,
        &Coverage::unsized_frees, &Coverage::dropped_gpu_work, &Coverage::traced_steps,
        &Coverage::samples, &Coverage::events})
    Accumulate(sum.*count, more.*count);
  for (const auto flag : {&Coverage::has_gaps, &Coverage::has_shim, &Coverage::has_gpu_times,
                          &Coverage::is_estimated})
    sum.*flag |= more.*flag;
  Accumulate(sum.launches.launches, more.launches.launches);
  Accumulate(sum.launches.answered, more.launches.answered);
  for (const ProcessSummary& process : more.processes) {
    if (sum.processes.size() < kMaxListedProcesses) sum.processes.push_back(process);
  }
  const auto warn = [&](const std::string& text) {
    ++warnings_.try_emplace(text, Warning{file}).first->second.files;
  };
  for (const std::string& text : more.warnings) {
    if (std::ranges::count(report.ranks.warnings, text) == 0) warn(text);
  }
  if (report.ranks.rows.empty()) {
    warn(
        "No process has a rank or ran a collective, so it may be of another job. Its ops are in "
        "the rows.");
  }
}

void ReportMerger::TakeSteps(size_t capture, Report& report) {
  sum_.selects_steps |= report.selects_steps;
  if (source_of_steps_ && report.steps.count <= sum_.steps.count) return;
  source_of_steps_ = {capture, report.ranks.StepShiftsOf(0)};
  sum_.steps = std::move(report.steps);
  sum_.time.steps = std::move(report.time.steps);
  sum_.time.slowest_step = report.time.slowest_step;
  sum_.time.mean_step = report.time.mean_step;
}

void ReportMerger::RenumberSteps() {
  if (has_job_steps_ || !source_of_steps_ || source_of_steps_->second.empty()) return;
  const auto& [process, own_shift] = *source_of_steps_->second.begin();
  const uint64_t job_shift = sum_.ranks.StepShiftsOf(source_of_steps_->first)[process];
  const uint64_t shift = job_shift - std::min(own_shift, job_shift);
  sum_.steps.slowest.number += shift;
  for (StepRow& row : sum_.time.steps) row.step.number += shift;
  if (sum_.time.slowest_step) sum_.time.slowest_step->step.number += shift;
}

void ReportMerger::AddTime(TimeReport time) {
  MoveToEnd(time.threads, sum_.time.threads);
  Accumulate(sum_.time.working_time, time.working_time);
  for (const OutsideRow& row : time.outside_ops) {
    const auto [entry, is_new] = outside_ops_.try_emplace({row.line.location, row.activity}, row);
    if (!is_new) Accumulate(entry->second.line.time, row.line.time);
  }
}

void ReportMerger::AddGpu(GpuReport gpu) {
  for (const KernelRow& row : gpu.kernels) {
    const auto [entry, is_new] = kernels_.try_emplace(row.name, row, row.time);
    if (is_new) continue;
    auto& [sum, most] = entry->second;
    Accumulate(sum.count, row.count);
    Accumulate(sum.time, row.time);
    Accumulate(sum.bytes, row.bytes);
    if (row.time > most && !row.op.empty())
      std::tie(most, sum.op, sum.location) = std::tie(row.time, row.op, row.location);
  }
  MoveToEnd(gpu.devices, sum_.gpu.devices);
  MoveToEnd(gpu.waits, sum_.gpu.waits);
  Accumulate(sum_.gpu.time, gpu.time);
  Accumulate(sum_.gpu.unlaunched, gpu.unlaunched);
  Accumulate(sum_.gpu.unlaunched_time, gpu.unlaunched_time);
  Accumulate(sum_.gpu.untimed, gpu.untimed);
}

// As in one capture, each kind is given once, where it costs most.
void ReportMerger::AddFindings(const std::string& file, Report& report) {
  for (Finding& finding : report.findings) {
    if (finding.kind == kStragglerKind) continue;
    finding.evidence.push_back("It is in " + file);
    const auto [kept, is_new] = findings_.try_emplace(finding.kind, finding);
    if (finding.share > kept->second.share) kept->second = std::move(finding);
  }
}

Report ReportMerger::Finish() && {
  sum_.ops = FinishRows(std::move(ops_));
  sum_.partial_ops = FinishRows(std::move(partial_ops_));
  for (auto& [key, row] : outside_ops_) sum_.time.outside_ops.push_back(std::move(row));
  for (auto& [name, kernel] : kernels_) sum_.gpu.kernels.push_back(std::move(kernel.first));
  std::ranges::stable_sort(sum_.time.outside_ops, std::greater(),
                           [](const OutsideRow& row) { return row.line.time; });
  std::ranges::stable_sort(sum_.time.threads, std::greater(), &ThreadRow::is_working);
  std::ranges::stable_sort(sum_.gpu.kernels, std::greater(), &KernelRow::time);
  std::ranges::stable_sort(sum_.gpu.waits, std::greater(), &WaitRow::time);
  for (const auto& [text, warning] : warnings_) {
    sum_.coverage.warnings.insert(
        fmt::format("{}{}: {}", warning.first_file,
                    warning.files > 1 ? fmt::format(" and {} more", warning.files - 1) : "", text));
  }
  for (auto& [kind, finding] : findings_) sum_.findings.push_back(std::move(finding));
  sum_.SetRanks(BuildRankReport(std::move(profiles_)));
  RenumberSteps();
  return std::move(sum_);
}

}  // namespace torchtrace
