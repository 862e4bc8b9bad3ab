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

}  // namespace torchtrace
