#pragma once

#include <warpweld/program.hpp>

#include "compiler/ir/dialect.hpp"
#include "runtime/plan/plan_sizes.hpp"

namespace warpweld::pipeline::dump {

/// Writes the subfolder `reproducer` of a GPU's dump: a host program that launches the dumped kernels in
/// order and compares their outputs with the reference's, and the constants, inputs and outputs that it
/// reads. It builds with nvcc or hipcc alone.
///
/// `plan` and `sizes` were made from `module`, and the arena is not placed yet. An input that is not among
/// `examples`, or lies on a GPU, is made up. `options.onWarning` is told if the tensors are too large to
/// store, or if the reference fails on them.
void writeReproducer(mlir::ModuleOp module, const Plan& plan, const PlanSizes& sizes,
                     const CompileOptions& options, const NamedTensors& examples);

}  // namespace warpweld::pipeline::dump
