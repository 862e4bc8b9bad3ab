// Sums of non-negative numbers from an untrusted file: they stop at the type's limit.
#pragma once

#include <cstdint>
#include <limits>

namespace torchtrace {

template <typename T>
T SaturatingAdd(T a, T b) {
  T sum;
  return __builtin_add_overflow(a, b, &sum) ? std::numeric_limits<T>::max() : sum;
}

template <typename T>
T SaturatingMultiply(T a, uint64_t b) {
  T product;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<T>::max() : product;
}

// To the nearest whole number.
template <typename T>
T Scaled(T amount, double factor) {
  if (factor == 1) return amount;
  const double product = static_cast<double>(amount) * factor + 0.5;
  constexpr T kMost = std::numeric_limits<T>::max();
  return product < static_cast<double>(kMost) ? static_cast<T>(product) : kMost;
}

}  // namespace torchtrace
