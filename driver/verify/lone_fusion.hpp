#pragma once

#include "driver/compile/pipeline.hpp"

namespace warpweld::verifier {

/// One fusion of a stepwise plan as a plan of its own, for the present values of the data symbols. Its
/// operands are the inputs, and its results the outputs. So its kernels can be checked as those of any other
/// plan are.
struct LoneFusion {
  std::shared_ptr<const Plan> plan;
  pipeline::CompiledFusion fusion;
  /// The operands, with the strides that the kernels were compiled for.
  std::vector<Tensor> inputs;
};

/// `values` are the results of the plan's shape program. Gives nothing if a run would launch no kernel for
/// the fusion.
std::optional<LoneFusion> isolateFusion(const std::shared_ptr<const Plan>& stepwise, const Shape& values,
                                        pipeline::CompiledFusion fusion, std::span<const Tensor> operands);

}  // namespace warpweld::verifier
