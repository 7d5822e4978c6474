#pragma once

#include <functional>
#include <span>
#include <vector>

#include <warpweld/tensor.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::reference {

/// Evaluates one op, which may be a fusion or a loop, straight from its definition. Operands and results may
/// have any strides: a view is not copied. A read or a loop binds the data symbols that it defines.
std::vector<Tensor> evaluate(mlir::Operation* op, std::span<const Tensor> operands);

/// One iteration of a loop: maps the body's arguments to its results.
using Turn = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

/// Runs a loop, calling `turn` in the place of its body, and returns the loop's results.
std::vector<Tensor> iterate(ww::LoopOp loop, std::span<const Tensor> operands, const Turn& turn);

/// The reference interpreter, which compiled code is checked against. Runs a graph from any stage of the
/// pipeline, and frees each value after its last use.
std::vector<Tensor> interpret(mlir::func::FuncOp function, std::span<const Tensor> inputs);

}  // namespace warpweld::reference
