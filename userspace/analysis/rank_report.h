// A job's ranks side by side, from one capture or from several.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/rank_profile.h"
#include "analysis/scope.h"

namespace torchtrace {

// How a rank's time is known in terms of the reference's.
enum class Alignment : uint8_t { kNone, kSameCapture, kCollectives, kSteps };

struct RankRow {
  RankProfile profile;
  uint32_t rank = 0;
  bool is_compared = true;  // Not so for a rank that came already, or one that seems another job's.

  Alignment alignment = Alignment::kNone;
  Nanos offset = 0;         // To add to its times, for the reference's.
  Nanos clock_error = 0;    // By how much its wall clock is ahead of the reference's.
  uint64_t step_shift = 0;  // To add to its steps' numbers, for the job's.

  // These are of the stretch that is compared.
  std::map<RankSite, Nanos> sites;
  Nanos wall = 0;
  ActivityTimes own;  // With the next two, these add up to `wall`.
  Nanos in_collectives = 0;
  Nanos gpu_wait = 0;
  Nanos kernels = 0;
  Nanos collective_kernels = 0;
  Nanos mean_step = 0;  // 0 unless steps fill that stretch.

  double ShareOf(Nanos time) const {
    return wall > 0 ? static_cast<double>(time) / static_cast<double>(wall) : 0;
  }
};

struct RankReport {
  std::vector<RankRow> rows;  // In order of rank.
  uint32_t world_size = 0;
  bool is_numbered_by_order = false;    // Since the launcher's numbers are not known.
  bool has_collective_kernels = false;  // On every rank that is compared.
  std::optional<Nanos> common_time;     // Nothing if each rank's figures are of its own stretch.
  std::vector<std::string> warnings;

  // The part of its time in which it waits for others, as far as can be told.
  double WaitingShare(const RankRow& row) const;
  StepShifts StepShiftsOf(size_t capture) const;
};

// `profiles` are in order of capture.
RankReport BuildRankReport(std::vector<RankProfile> profiles);

}  // namespace torchtrace
