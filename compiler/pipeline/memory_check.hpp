#pragma once

#include <warpweld/options.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::pipeline {

/// Throws, naming the node, if the values that are alive together cannot fit in this process's memory. Code
/// that is for a GPU or another machine passes.
void checkMemory(mlir::ModuleOp module, const CompileOptions& options);

}  // namespace warpweld::pipeline
