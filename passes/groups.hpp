#pragma once

#include <vector>

#include "compiler/ir/dialect.hpp"

namespace warpweld::passes {

/// The most buffers that one kernel reads. With its results and tables they fit a GPU's parameter space.
inline constexpr size_t maxOperands = 120;

/// The ops of one kernel, without the free ones between them.
using Group = std::vector<mlir::Operation*>;

/// Whether `op` has to be computed by some kernel.
bool needsKernel(mlir::Operation* op);

/// The positions of `groups` in an order in which they can run, as near to the function's as that allows.
std::vector<size_t> runningOrder(const std::vector<Group>& groups);

/// Replaces each group by a `ww.fusion`, which repeats the free ops that it uses. The groups hold every op
/// that needs a kernel, and make no cycle.
void outlineGroups(mlir::func::FuncOp function, std::vector<Group> groups);

}  // namespace warpweld::passes
