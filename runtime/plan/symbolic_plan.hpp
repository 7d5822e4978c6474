#pragma once

#include "runtime/plan/plan_sizes.hpp"
#include "runtime/plan/signature.hpp"

namespace warpweld {

/// A model compiled for all the input shapes that pass some guards. Its kernels read extents from tables, so
/// an ordinary Plan for one set of shapes, an "instance", takes only some integer arithmetic to make.
/// Plain data, and immutable.
struct SymbolicPlan {
  /// What an input has to be, apart from its extents.
  struct Input {
    bool given = false;
    size_t rank = 0;
    /// The axis that lies innermost in memory, if it is not the last.
    std::optional<size_t> channelsAxis;
    /// As in InputForm.
    Tensor value;
  };
  /// The code, the weights and the steps, whose sizes `sizes` replace. An argument in the arena has the
  /// number of its allocation as its `index`.
  std::shared_ptr<const Plan> plan;
  /// One for each input of the model.
  std::vector<Input> inputs;
  std::shared_ptr<const PlanSizes> sizes;
};

/// The strides, as an InputForm has them, of a dense array with the axis `channels` moved to the end.
Shape channelsLastStrides(const Shape& shape, size_t channels);

/// The inputs of `signature` without their extents. Nothing if one is neither dense nor channels last.
std::optional<std::vector<SymbolicPlan::Input>> symbolicInputsOf(const Signature& signature);

/// The values of the symbols for `signature`.
Shape symbolValuesOf(const Signature& signature);

/// Whether `signature` fits the plan and passes its guards.
bool serves(const SymbolicPlan& symbolic, const Signature& signature);

/// The instance for `signature`, or null if the plan does not serve it.
std::shared_ptr<const Plan> instantiate(const SymbolicPlan& symbolic, const Signature& signature);

/// An ordinary plan of `count` kernel steps of a stepwise one, from `first` on, sized for `values`: the
/// results of its shape program. It has no inputs and outputs, and its arguments keep their places.
Plan excerptOf(const std::shared_ptr<const Plan>& stepwise, const Shape& values, size_t first, size_t count);

}  // namespace warpweld
