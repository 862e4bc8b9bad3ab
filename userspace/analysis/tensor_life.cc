#include "analysis/tensor_life.h"

namespace torchtrace {
namespace {

Category OfOlderTensor(const Death& death) {
  switch (death.place ? death.place->phase : Phase::kPlain) {
    case Phase::kForward:
    case Phase::kBackward:
      return Category::kActivation;
    case Phase::kOptimizer:
      return Category::kTemporary;
    case Phase::kZeroGrad:
      return Category::kGradient;
    case Phase::kLoading:
      return Category::kInput;
    default:
      return death.size_was_used ? Category::kInput : Category::kUnknown;
  }
}

}  // namespace

Category Categorize(const TensorLife& life, const Death& death) {
  const Category found = life.facts ? life.facts->category : Category::kUnknown;
  if (found != Category::kUnknown && (found != Category::kActivation || !life.birthplace))
    return found;
  if (!life.birthplace)
    return life.origin == Origin::kShared ? Category::kInput : OfOlderTensor(death);

  const Place& birth = *life.birthplace;
  if (death.place && birth.op != 0 && death.place->op == birth.op) return Category::kTemporary;
  if (life.origin != Origin::kAllocator && birth.op == 0) return Category::kInput;
  switch (birth.phase) {
    case Phase::kBackward: {
      const bool outlived =
          death.place ? death.place->phase != Phase::kBackward : death.phase_is_over;
      return outlived ? Category::kGradient : Category::kAutogradDetail;
    }
    case Phase::kOptimizer:
      if (life.is_computed) return Category::kActivation;  // A closure's loss.
      return death.phase_is_over ? Category::kOptimizerState : Category::kTemporary;
    case Phase::kLoading:
      return Category::kInput;
    default:
      return life.is_computed ? Category::kActivation : Category::kInput;
  }
}

}  // namespace torchtrace
