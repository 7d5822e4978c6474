#pragma once

#include <optional>
#include <string>

#include <warpweld/options.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::pipeline {

/// As the command and Python spell it, such as "bf16".
std::string_view nameOf(Precision precision);

/// Throws if no device of the target has `options.precision`, or the graph lacks a node that is to be kept in
/// f32.
void checkPrecision(mlir::ModuleOp module, const CompileOptions& options);

/// A warning if this device has no instructions for `options.precision`. The model then runs in f32.
std::optional<std::string> lackOfPrecision(const CompileOptions& options);

}  // namespace warpweld::pipeline
