#include "record/shim_translator.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "binary/symbol_index.h"
#include "bpf/events.h"
#include "target/memory.h"

namespace torchtrace {
namespace {

static_assert(wire::kMaxBatchBytes == kMaxShimBatchBytes);

template <size_t kCount>
std::string_view WordAt(const std::array<const char*, kCount>& words, size_t index) {
  return words.at(index < kCount ? index : 0);
}

// As torch.profiler names them. The lists follow CUPTI's enums.
std::string NameOfTransferOrSync(const wire::Work& work) {
  constexpr std::array kDirections = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                      "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
  constexpr std::array kMemories = {"Unknown", "Pageable", "Pinned",        "Device",
                                    "Array",   "Managed",  "Device Static", "Managed Static"};
  constexpr std::array kSyncs = {"Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync",
                                 "Context Sync"};
  if (work.kind == wire::WorkKind::kSync) return std::string(WordAt(kSyncs, work.subtype));
  const std::string_view destination = WordAt(kMemories, work.destination);
  if (work.kind == wire::WorkKind::kSet) return fmt::format("Memset ({})", destination);
  return fmt::format("Memcpy {} ({} -> {})", WordAt(kDirections, work.subtype),
                     WordAt(kMemories, work.source), destination);
}

std::string WhyNotCollecting(const wire::Status& status) {
  constexpr uint32_t kDriverTooOld = 14;
  constexpr uint32_t kNotInitialized = 15;
  switch (status.state) {
    case wire::State::kNoCupti:
      return "the job has no libcupti, and none could be loaded. Install CUPTI, from the CUDA "
             "toolkit or PyPI, where the job's loader finds it";
    case wire::State::kCuptiTooOld:
      return fmt::format(
          "the job's libcupti (API version {}) is too old. It takes that of CUDA "
          "12.0 or later",
          status.cupti_version);
    case wire::State::kOtherClient:
      return "another tool uses CUPTI in the job, such as Nsight or torch.profiler, and CUPTI "
             "serves only one. Stop that tool, and record again";
    default:
      if (status.error == kDriverTooOld)
        return "the job's libcupti is newer than its driver. Update the driver";
      if (status.error == kNotInitialized)
        return "CUPTI could not start, as before the job has started CUDA or in a fork of one that "
               "has";
      return fmt::format(
          "CUPTI failed with error {}. Check that the job's libcupti suits its "
          "driver, and that the machine allows profiling",
          status.error);
  }
}

}  // namespace

void ShimTranslator::OnCall(Nanos time, uint32_t correlation) {
  // Ids wrap, and those of two threads may pass each other.
  if (!last_correlation_ || static_cast<int32_t>(correlation - *last_correlation_) > 0)
    last_correlation_ = correlation;
  SetState(wire::State::kCollecting, time);
}

void ShimTranslator::OnBatch(std::string_view batch, const Arrival& arrival) {
  FollowClock(arrival);
  while (batch.size() >= sizeof(wire::EntryHeader)) {
    const auto header = ValueAt<wire::EntryHeader>(batch, 0);
    if (header.bytes < sizeof header || header.bytes > batch.size()) return;
    const std::string_view entry = batch.substr(0, header.bytes);
    batch.remove_prefix(header.bytes);
    if (header.type == wire::EntryType::kWork && entry.size() >= sizeof(wire::Work)) {
      OnWork(ValueAt<wire::Work>(entry, 0), arrival);
    } else if (header.type == wire::EntryType::kName && entry.size() >= sizeof(wire::Name)) {
      const auto name = ValueAt<wire::Name>(entry, 0);
      OnName(name.key, entry.substr(sizeof name, name.length));
    } else if (header.type == wire::EntryType::kStatus && entry.size() >= sizeof(wire::Status)) {
      OnStatus(ValueAt<wire::Status>(entry, 0), arrival);
    }
  }
}

// The two clocks run at one rate, so the offset is kept until one of them is set. Otherwise the
// error of each reading would move the kernels of a stream against each other.
void ShimTranslator::FollowClock(const Arrival& arrival) {
  const Nanos step = std::abs(arrival.clock_offset - clock_offset_.value_or(arrival.clock_offset));
  if (clock_offset_ && step < 5 * kMicrosecond) return;
  if (step > kMillisecond) {
    notices_.Add(
        "The machine's clock was set during the recording, so the GPU's times around "
        "that moment may be wrong.");
  }
  clock_offset_ = arrival.clock_offset;
}

void ShimTranslator::OnStatus(const wire::Status& status, const Arrival& arrival) {
  if (arrival.time < arrival.admitted) return;
  if (status.dropped > 0) sink_.Consume(GpuWorkDropped{process_, status.dropped});
  if (arrival.is_late) {
    state_ = status.state;
    return;
  }
  SetState(status.state, arrival.time);
  if (status.state != wire::State::kCollecting && status.state != wire::State::kStopped)
    notices_.Add(fmt::format("There are no kernel times: {}.", WhyNotCollecting(status)));
}

void ShimTranslator::SetState(wire::State state, Nanos time) {
  if (std::exchange(state_, state) == state) return;
  sink_.Consume(SourceChange{time, process_, Source::kGpuWork, is_collecting()});
}

void ShimTranslator::OnName(uint64_t key, std::string_view mangled) {
  constexpr size_t kMaxNames = 20'000;
  if (kernel_names_.size() >= kMaxNames) kernel_names_.clear();
  KnownName& known = kernel_names_[key];
  if (known.id != NameId::kNone && known.mangled == mangled) return;
  const std::string demangled = mangled.starts_with("_Z") ? Demangle(mangled) : "";
  known = {std::string(mangled), names_.Intern(demangled.empty() ? mangled : demangled)};
}

NameId ShimTranslator::NameOf(const wire::Work& work) {
  if (work.kind != wire::WorkKind::kKernel) return names_.Intern(NameOfTransferOrSync(work));
  const auto known = kernel_names_.find(work.name);
  return known != kernel_names_.end() ? known->second.id : names_.Intern("(unnamed kernel)");
}

void ShimTranslator::OnWork(const wire::Work& work, const Arrival& arrival) {
  constexpr uint64_t kDay = 86'400 * kSecond;
  const Nanos offset = clock_offset_.value_or(0);
  const auto now = static_cast<uint64_t>(arrival.time + offset);
  const bool has_times = work.start != 0 && work.start <= work.end;
  const bool is_timed = has_times && work.start > now - kDay && work.end < now + 60 * kSecond;
  if (has_times && !is_timed) {
    notices_.Add(
        "CUPTI's times are on another clock, so they are left out. torch.profiler replaces "
        "the clock for good: record a job in which it has not run.");
  }
  const Nanos start = is_timed ? static_cast<Nanos>(work.start) - offset : arrival.time;
  const bool was_launched_later =
      start >= arrival.unmarked_until &&
      (!last_correlation_ || static_cast<int32_t>(work.correlation - *last_correlation_) > 0);
  if (work.kind > wire::WorkKind::kSync || start < arrival.admitted ||
      (arrival.is_late && was_launched_later))
    return;
  sink_.Consume(GpuWork{.start = start,
                        .process = process_,
                        .duration = is_timed ? static_cast<Nanos>(work.end - work.start) : 0,
                        .name = NameOf(work),
                        .correlation = work.correlation,
                        .kind = static_cast<WorkKind>(work.kind),
                        .is_untimed = !is_timed,
                        .device = work.device,
                        .context = work.context,
                        .stream = work.stream,
                        .bytes = work.bytes,
                        .grid = std::to_array(work.grid),
                        .block = std::to_array(work.block),
                        .registers = work.registers,
                        .shared_memory = work.shared_memory});
}

}  // namespace torchtrace
