#pragma once

#include <functional>
#include <span>
#include <vector>

#include <warpweld/tensor.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::reference {

/// The results of one op, a fusion included, from its definition. Operands and results may have any strides:
/// a view is not copied.
std::vector<Tensor> evaluate(mlir::Operation* op, std::span<const Tensor> operands);

/// Gives what a loop's body returns for these inputs.
using Turn = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

/// The results of a loop, with `turn` in the place of its body.
std::vector<Tensor> iterate(ww::LoopOp loop, std::span<const Tensor> operands, const Turn& turn);

/// Runs a graph at any stage of the pipeline, dropping each value after its last use.
std::vector<Tensor> interpret(mlir::func::FuncOp function, std::span<const Tensor> inputs);

}  // namespace warpweld::reference
