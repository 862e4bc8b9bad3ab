#include "output/change_text.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace torchtrace {
namespace {

struct TotalWords {
  const char* title;
  const char* key;
  FigureUnit unit;
};

const TotalWords& WordsOfTotal(const TotalChange& total) {
  // In the order of the enum.
  static constexpr std::array<TotalWords, 8> kWords = {{
      {"Step time", "step_ns", FigureUnit::kTime},
      {"In ops and labels", "ops_ns", FigureUnit::kTime},
      {"Outside them", "outside_ops_ns", FigureUnit::kTime},
      {"CUDA time", "gpu_ns", FigureUnit::kTime},
      {"Calls", "count", FigureUnit::kCount},
      {"Allocated", "allocated_bytes", FigureUnit::kBytes},
      {"CUDA allocated", "gpu_allocated_bytes", FigureUnit::kBytes},
      {"Peak on ", "peak_bytes", FigureUnit::kBytes},
  }};
  return kWords.at(static_cast<size_t>(total.kind));
}

std::string PercentOfEarlier(const FigureChange& change) {
  if (change.before.value == 0) return "new";
  const double percent = 100 * change.difference() / change.before.value;
  // A tiny change in an exact figure is still one.
  return std::abs(percent) < 0.1 ? fmt::format("{:+.1g}%", percent)
                                 : fmt::format("{:+.1f}%", percent);
}

}  // namespace

FigureUnit UnitOf(Measure measure) {
  if (IsHostTime(measure) || IsGpuTime(measure)) return FigureUnit::kTime;
  return measure == Measure::kCount || measure == Measure::kLaunches ? FigureUnit::kCount
                                                                     : FigureUnit::kBytes;
}

FigureUnit UnitOf(const TotalChange& total) { return WordsOfTotal(total).unit; }

std::string FormatFigure(const Estimate& figure, FigureUnit unit) {
  if (!figure.is_known) return "?";
  if (figure.value == 0) return "0";
  if (unit == FigureUnit::kTime) return FormatDuration(Scaled(Nanos{1}, figure.value));
  if (unit == FigureUnit::kBytes) return FormatBytes(Scaled(uint64_t{1}, figure.value));
  return figure.value < 1000 ? fmt::format("{:.4g}", figure.value)
                             : fmt::format("{:.0f}", figure.value);
}

std::string FormatChange(const FigureChange& change) {
  if (!change.is_change()) return change.verdict == Verdict::kSame ? "~" : "?";
  return change.after.value == 0 ? "gone" : PercentOfEarlier(change);
}

std::string FormatNoise(const FigureChange& change) {
  if (change.verdict == Verdict::kUnknown || change.before.value == 0) return "";
  const double percent = 100 * change.noise / change.before.value;
  return percent < 1000 ? fmt::format("{:.0f}%", percent) : ">999%";
}

std::string TitleOf(const TotalChange& total) { return WordsOfTotal(total).title + total.device; }

std::string KeyOf(const TotalChange& total) { return WordsOfTotal(total).key; }

std::string DescribeChange(const TotalChange& total) {
  const FigureChange& change = total.change;
  const std::string noise = FormatNoise(change);
  return fmt::format(
      "{}: {} -> {}{}", TitleOf(total), FormatFigure(change.before, UnitOf(total)),
      FormatFigure(change.after, UnitOf(total)),
      noise.empty() ? "" : fmt::format(" ({}, noise {})", PercentOfEarlier(change), noise));
}

}  // namespace torchtrace
