#pragma once

#include <utility>

namespace cuda_stand_in {

// Gives a variable a value until the end of the scope.
template <typename T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value)
      : variable_(variable), previous_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = previous_; }

 private:
  T& variable_;
  T previous_;
};

}  // namespace cuda_stand_in
