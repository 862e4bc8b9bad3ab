#include "analysis/gpu_activity.h"

#include <algorithm>
#include <array>

namespace torchtrace {
namespace {

constexpr Nanos kLongestLateness = 10 * kSecond;
constexpr size_t kMaxWaiting = 400'000;
constexpr size_t kMaxDevices = 256;

}  // namespace

bool IsCommunicationKernel(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  return name.starts_with("nccl") || name.starts_with("nvshmem");
}

WorkClass ClassOfWork(WorkKind kind, std::string_view name) {
  if (kind != WorkKind::kKernel) return WorkClass::kTransfer;
  return IsCommunicationKernel(name) ? WorkClass::kCommunication : WorkClass::kCompute;
}

std::string_view NameOf(WorkClass kind) {
  constexpr std::array kNames = {"compute", "communication", "transfer"};
  return kNames.at(static_cast<size_t>(kind));
}

void GpuActivity::AddWork(const GpuWork& work, WorkClass kind) {
  if (work.device >= kMaxDevices) return;
  pending_.push({work.start, work.end(), work.device, kind});
  while (pending_.size() > kMaxWaiting || pending_.top().start < work.start - kLongestLateness)
    TakeEarliest();
}

void GpuActivity::AddHostSpan(Nanos begin, Nanos end, HostSite site) {
  spans_.push_back({begin, spans_.empty() ? end : std::max(end, spans_.back().end), site});
  if (spans_.size() <= kMaxWaiting) return;
  while (!pending_.empty() && pending_.top().start <= spans_.front().end) TakeEarliest();
  forgotten_until_ = spans_.front().end;
  spans_.pop_front();
}

void GpuActivity::AddWait(Nanos end, HostSite site) {
  waits_.push_back({end, waits_.empty() ? end : std::max(end, waits_.back().end), site});
  if (waits_.size() > kMaxWaiting) waits_.pop_front();
}

void GpuActivity::EndPeriod() {
  while (!pending_.empty()) TakeEarliest();
  for (auto& [index, device] : devices_) device.has_worked = false;
  spans_.clear();
  waits_.clear();
}

std::map<uint32_t, DeviceTimes> GpuActivity::Times() const {
  std::map<uint32_t, DeviceTimes> times;
  for (const auto& [index, device] : devices_) times[index] = device.times;
  return times;
}

void GpuActivity::TakeEarliest() {
  const Interval work = pending_.top();
  pending_.pop();
  DeviceState& device = devices_[work.device];
  DeviceTimes& times = device.times;
  if (std::exchange(device.has_worked, true) && work.start > device.busy_until)
    ExplainGap(times, device.busy_until, work.start);
  const auto extend = [&](Nanos& sum, Nanos& until) {
    sum += Counted(std::max(work.start, until), work.end);
    until = std::max(until, work.end);
  };
  extend(times.busy, device.busy_until);
  if (work.kind == WorkClass::kTransfer) return extend(times.transfer, device.transfer_until);
  extend(times.compute_or_communication, device.either_until);
  if (work.kind == WorkClass::kCompute) return extend(times.compute, device.compute_until);
  extend(times.communication, device.communication_until);
}

void GpuActivity::ExplainGap(DeviceTimes& times, Nanos begin, Nanos end) const {
  const Nanos idle = Counted(begin, end);
  if (idle == 0) return;
  times.idle += idle;
  const auto first_ending_after = [](const std::deque<Span>& spans, Nanos time) {
    return std::partition_point(spans.begin(), spans.end(),
                                [&](const Span& span) { return span.end <= time; });
  };
  if (const auto wait = first_ending_after(waits_, end); wait != waits_.begin())
    times.idle_after_wait[std::prev(wait)->site] += idle;

  const auto advance = [&](Nanos time, HostSite site) {
    time = std::clamp(time, begin, end);
    if (const Nanos part = Counted(std::exchange(begin, time), time))
      times.idle_during[site] += part;
  };
  advance(forgotten_until_, {});
  for (auto span = first_ending_after(spans_, begin); span != spans_.end() && begin < end; ++span) {
    advance(span->begin, {NameId::kNone, span->site.second});
    advance(span->end, span->site);
  }
  advance(end, {});
}

Nanos GpuActivity::Counted(Nanos begin, Nanos end) const {
  if (end <= begin) return 0;
  return steps_ != nullptr ? TimeInSteps(*steps_, begin, end) : end - begin;
}

}  // namespace torchtrace
