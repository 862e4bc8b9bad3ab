#include "analysis/gpu_sync.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "analysis/line_shares.h"

namespace torchtrace {
namespace {

constexpr uint64_t kFewestWaits = 5;
constexpr double kLeastLostShare = 0.05;
// With no kernel times, a job that keeps its GPU busy and waits once a step looks the same as one
// that starves it. So only waits that are many, and long in sum, count.
constexpr double kLeastBlockedShare = 0.1;
constexpr double kManyWaitsInAStep = 3;
constexpr double kManyWaitsInASecond = 50;

constexpr std::string_view kSyncAdvice =
    "Each wait empties the GPU's queue, which then idles until the host has launched more. Keep "
    "values on the GPU and read them once in many steps: add up loss.detach() in place of "
    "loss.item(), use torch.where in place of `if` or a boolean mask, and copy from pinned memory "
    "with non_blocking=True.";

// Without the wait the host would have run ahead by as long as it waited, which would have filled
// no more than the idle time after it.
Nanos LostTo(const WaitRow& wait) { return std::min(wait.time, wait.idle_after); }

std::optional<Finding> FindInProcess(const Report& report, const ProcessSummary& process) {
  Nanos watched = 0;
  for (const DeviceRow& device : report.gpu.devices) {
    if (device.pid == process.pid) watched = std::max(watched, device.busy + device.idle);
  }
  const bool has_times = watched > 0;
  // Waits are seen only in windows.
  const double coverage = static_cast<double>(process.time.traced) /
                          static_cast<double>(std::max<Nanos>(process.time.whole(), 1));
  const double whole = has_times ? coverage * static_cast<double>(watched)
                                 : static_cast<double>(process.time.traced);
  const auto cost_of = [&](const WaitRow& wait) { return has_times ? LostTo(wait) : wait.time; };
  std::vector<WaitRow> waits;
  WaitRow all;
  Nanos cost = 0;
  for (const WaitRow& wait : report.gpu.waits) {
    if (wait.pid != process.pid || wait.count < kFewestWaits) continue;
    waits.push_back(wait);
    all.count += wait.count;
    all.time = SaturatingAdd(all.time, wait.time);
    cost = SaturatingAdd(cost, cost_of(wait));
  }
  const double many = report.steps.count > 0
                          ? kManyWaitsInAStep * coverage * static_cast<double>(report.steps.count)
                          : kManyWaitsInASecond * whole / kSecond;
  const double share = whole > 0 ? static_cast<double>(cost) / whole : 0;
  if (has_times ? share < kLeastLostShare
                : share < kLeastBlockedShare || static_cast<double>(all.count) < many)
    return std::nullopt;
  std::stable_sort(waits.begin(), waits.end(),
                   [&](const WaitRow& a, const WaitRow& b) { return cost_of(a) > cost_of(b); });
  Finding finding{.kind = "gpu_sync",
                  .pid = process.pid,
                  .location = waits.front().location,
                  .summary = fmt::format("The host waits for the GPU {} times, for {} of the time",
                                         FormatCount(all.count),
                                         FormatPercent(static_cast<double>(all.time), whole)),
                  .advice = std::string(kSyncAdvice),
                  .share = share};
  if (has_times)
    finding.summary += fmt::format(", which leaves the GPU idle for {}", FormatPercent(share, 1));
  for (const WaitRow& wait : std::span(waits).first(std::min(waits.size(), kListedLines))) {
    finding.evidence.push_back(fmt::format(
        "{} at {}: {}, {} blocked{}", wait.op,
        wait.location.empty() ? "an unknown line" : wait.location,
        FormatCountOf(wait.count, "wait"), FormatDuration(wait.time),
        has_times ? fmt::format(", and the GPU then idle for {}", FormatDuration(wait.idle_after))
                  : ""));
  }
  return finding;
}

}  // namespace

std::vector<Finding> FindCostlySyncs(const Report& report) {
  std::vector<Finding> findings;
  if (report.gpu.waits.empty() || !report.label.empty()) return findings;
  for (const ProcessSummary& process : report.coverage.processes) {
    if (std::optional<Finding> finding = FindInProcess(report, process))
      findings.push_back(*std::move(finding));
  }
  return findings;
}

}  // namespace torchtrace
