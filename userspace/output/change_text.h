// A change in words, the same in every output.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/capture_diff.h"

namespace torchtrace {

enum class FigureUnit : uint8_t { kTime, kBytes, kCount };

FigureUnit UnitOf(Measure measure);
FigureUnit UnitOf(const TotalChange& total);

std::string FormatFigure(const Estimate& figure, FigureUnit unit);  // "?" if it is not known.
// "+12.5%", "new", "gone", "~" for one within noise, or "?".
std::string FormatChange(const FigureChange& change);
std::string FormatNoise(const FigureChange& change);  // As a share of the earlier figure.

std::string TitleOf(const TotalChange& total);  // "Step time"
std::string KeyOf(const TotalChange& total);    // "step_ns"
// "Step time: 1.000ms -> 2.000ms (+100.0%, noise 12%)"
std::string DescribeChange(const TotalChange& total);

}  // namespace torchtrace
