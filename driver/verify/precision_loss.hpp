#pragma once

#include "driver/verify/imported_model.hpp"

/// What a reduced precision costs, which layers cause that, and which to keep in f32.
namespace warpweld::verifier {

/// The type that has as many digits as the reduced `precision`.
inline DataType digitsOf(Precision precision) {
  return precision == Precision::BF16 ? DataType::BF16 : DataType::F16;
}

/// The nodes whose convs and matmuls have rounded operands after the passes, each once.
std::vector<std::string> roundedNodes(mlir::ModuleOp module);

/// Whether the fusion's conv or matmul has an operand in f16 with a value that is too large for that.
bool overflowsHalf(ww::FusionOp fusion, std::span<const Tensor> operands);

/// The largest relative error among the outputs. Infinite if any has a mismatch in NaN or infinity.
double relativeErrorOf(std::span<const Comparison> outputs);

/// Measures each of `loss.layers` by running the model with only that one rounded, and sorts them. With a
/// `budget`, also finds `loss.withinBudget`. `truth` holds the outputs in f32.
void rankLayers(const ImportedModel& imported, std::span<const Tensor> truth, std::optional<double> budget,
                PrecisionLoss& loss);

}  // namespace warpweld::verifier
