#include "analysis/gpu_report.h"

#include <algorithm>

#include "analysis/describe.h"
#include "analysis/launches.h"

namespace torchtrace {
namespace {

constexpr HostSite kBetweenWindows = {NameId{UINT32_MAX}, ContextId::kNone};

template <typename Key, typename Row>
std::vector<Row> LongestFirst(const std::map<Key, Row>& by_key) {
  std::vector<Row> rows;
  rows.reserve(by_key.size());
  for (const auto& [key, row] : by_key) rows.push_back(row);
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Row& a, const Row& b) { return a.time > b.time; });
  return rows;
}

}  // namespace

GpuReportBuilder::Process& GpuReportBuilder::ProcessOf(ProcessId id) {
  if (const auto found = processes_.find(id); found != processes_.end()) return found->second;
  return processes_.emplace(id, Process{pids_[id], GpuActivity(scope_.StepsOf(id))}).first->second;
}

void GpuReportBuilder::OnProcessEnd(const ProcessEnd& end) {
  OnSource({end.time, end.process, Source::kOps, true});
  pids_.erase(end.process);
  if (const auto found = processes_.find(end.process); found != processes_.end())
    found->second.activity.EndPeriod();
}

void GpuReportBuilder::OnSource(const SourceChange& change) {
  if (change.source == Source::kOps && (!change.on || processes_.contains(change.process))) {
    Process& process = ProcessOf(change.process);
    const std::optional<Nanos> since = std::exchange(process.untraced_since, std::nullopt);
    if (since && process.has_gpu_times)
      process.activity.AddHostSpan(*since, change.time, kBetweenWindows);
    if (!change.on) process.untraced_since = change.time;
    process.has_windows |= !change.on;
  }
  if (change.source != Source::kGpuWork || !change.on) return;
  Process& process = ProcessOf(change.process);
  process.has_gpu_times = true;
  process.activity.EndPeriod();
}

bool GpuReportBuilder::IsActivity(const OpEnter& call) const {
  if (call.kind == OpKind::kLabel)
    return definitions_.TextOf(call.name).starts_with(kDataLoaderLabel);
  return call.kind != OpKind::kCompiledRegion;
}

void GpuReportBuilder::OnCall(const Call& call, Callers callers) {
  if (processes_.empty()) return;
  const OpEnter& enter = call.enter;
  const auto found = processes_.find(enter.thread.process);
  if (found == processes_.end() || !found->second.has_gpu_times) return;
  Process& process = found->second;
  if (IsLaunch(enter.kind)) process.launching_threads.insert(enter.thread.tid);
  const auto is_activity = [this](const OpEnter& other) { return IsActivity(other); };
  if (std::none_of(callers.begin(), callers.end(), is_activity) && IsActivity(enter) &&
      process.launching_threads.contains(enter.thread.tid))
    process.activity.AddHostSpan(enter.time, call.end(), {enter.name, enter.context});
}

WorkClass GpuReportBuilder::ClassOf(const GpuWork& work) {
  const auto [entry, is_new] = classes_.try_emplace(work.name);
  if (is_new) entry->second = ClassOfWork(work.kind, definitions_.TextOf(work.name));
  return entry->second;
}

void GpuReportBuilder::OnWork(const GpuWork& work, const Launcher* launch, bool in_scope) {
  if (work.kind == WorkKind::kSync) return;
  if (work.is_untimed) {
    totals_.untimed += in_scope ? 1 : 0;
    return;
  }
  const WorkClass kind = ClassOf(work);
  // A label's calls are not all that the host does, so they cannot explain the gaps.
  if (scope_.label.empty()) ProcessOf(work.process).activity.AddWork(work, kind);
  if (!in_scope) return;
  HostSite site;
  if (launch != nullptr) site = {launch->owner->enter.name, launch->enter.context};
  Sums& sums = kernels_[{work.name, site}];
  sums = {sums.count + 1, SaturatingAdd(sums.time, work.duration),
          SaturatingAdd(sums.bytes, work.bytes)};
  totals_.time = SaturatingAdd(totals_.time, work.duration);
  if (launch != nullptr || ProcessOf(work.process).has_windows) return;
  ++totals_.unlaunched;
  totals_.unlaunched_time = SaturatingAdd(totals_.unlaunched_time, work.duration);
}

void GpuReportBuilder::OnWait(Callers calls, Nanos end, Nanos duration) {
  const OpEnter& wait = calls.back();
  const OpEnter& outermost = *std::find_if(calls.begin(), calls.end(), [&](const OpEnter& call) {
    return call.kind != OpKind::kLabel && call.context == wait.context;
  });
  const HostSite site{outermost.name, wait.context};
  Process& process = ProcessOf(wait.thread.process);
  Sums& sums = process.waits[site];
  sums = {sums.count + 1, SaturatingAdd(sums.time, duration)};
  if (process.has_gpu_times) process.activity.AddWait(end, site);
}

std::vector<KernelRow> GpuReportBuilder::Kernels() const {
  using Launching = std::pair<std::string, std::string>;
  std::map<std::string, KernelRow> rows;
  std::map<std::string, std::map<Launching, Nanos>> origins;
  for (const auto& [key, sums] : kernels_) {
    const auto& [name, site] = key;
    KernelRow& row = rows[definitions_.TextOf(name)];
    row = {definitions_.TextOf(name), classes_.at(name), row.count + sums.count,
           SaturatingAdd(row.time, sums.time), SaturatingAdd(row.bytes, sums.bytes)};
    if (site.first == NameId::kNone) continue;
    Nanos& time = origins[row.name][{definitions_.TextOf(site.first),
                                     UserLocation(definitions_, site.second)}];
    time = SaturatingAdd(time, sums.time);
  }
  for (const auto& [name, times] : origins) {
    std::tie(rows[name].op, rows[name].location) =
        std::max_element(times.begin(), times.end(), [](auto& a, auto& b) {
          return a.second < b.second;
        })->first;
  }
  return LongestFirst(rows);
}

void GpuReportBuilder::AddDevicesAndWaits(const Process& process, GpuReport& report) const {
  const auto words_for = [&](HostSite site) {
    if (site == kBetweenWindows)
      return std::pair<std::string, std::string>("(between windows)", "");
    return std::pair(definitions_.TextOf(site.first), UserLocation(definitions_, site.second));
  };
  DeviceTimes busiest;
  for (const auto& [index, times] : process.activity.Times()) {
    std::map<std::pair<std::string, std::string>, IdleRow> gaps;
    for (const auto& [site, time] : times.idle_during) {
      const auto words = words_for(site);
      gaps.try_emplace(words, IdleRow{words.first, words.second}).first->second.time += time;
    }
    if (times.busy + times.idle == 0) continue;
    report.devices.push_back({process.pid,
                              {kCudaDeviceType, static_cast<uint8_t>(index)},
                              times.busy,
                              times.idle,
                              times.compute,
                              times.communication,
                              times.compute_or_communication - times.compute,
                              times.transfer,
                              LongestFirst(gaps)});
    if (times.busy > busiest.busy) busiest = times;
  }
  std::map<std::pair<std::string, std::string>, WaitRow> waits;
  for (const auto& [site, sums] : process.waits) {
    const auto words = words_for(site);
    WaitRow& row =
        waits.try_emplace(words, WaitRow{process.pid, words.first, words.second}).first->second;
    row.count += sums.count;
    row.time = SaturatingAdd(row.time, sums.time);
    row.idle_after += busiest.idle_after_wait[site];
  }
  for (const auto& [words, row] : waits) report.waits.push_back(row);
}

GpuReport GpuReportBuilder::Build() const {
  GpuReport report = totals_;
  report.kernels = Kernels();
  for (const auto& [id, process] : processes_) AddDevicesAndWaits(process, report);
  std::stable_sort(report.waits.begin(), report.waits.end(),
                   [](const WaitRow& a, const WaitRow& b) { return a.time > b.time; });
  return report;
}

}  // namespace torchtrace
