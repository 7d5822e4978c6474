#pragma once

#include <algorithm>
#include <atomic>
#include <random>

#include "runtime/plan/seed.hpp"
#include "runtime/plan/signature.hpp"

namespace warpweld {

/// Supplies the seed input of a model with random operators, for the runs whose caller does not.
class RunSeeds {
 public:
  explicit RunSeeds(const std::vector<ValueInfo>& inputs)
      : position_(std::ranges::find(inputs, seedInputName, &ValueInfo::name) - inputs.begin()),
        next_(position_ < inputs.size() ? uint64_t{std::random_device()()} << 32U : 0) {}

  /// Binds `seed` to the seed input if the model has one and `inputs` lack it. Returns whether it did.
  bool bind(Bound& inputs, Tensor& seed) const {
    if (position_ == inputs.size() || inputs[position_] != nullptr) return false;
    if (!seed.defined()) seed = Tensor::allocate(DataType::I64, {});
    inputs[position_] = &seed;
    return true;
  }

  int64_t next() { return static_cast<int64_t>(next_++); }

 private:
  size_t position_;
  std::atomic<uint64_t> next_;
};

}  // namespace warpweld
