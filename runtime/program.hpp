#pragma once

#include <warpweld/program.hpp>

#include "runtime/variant_cache.hpp"

namespace warpweld {

/// All that a Program knows of its model and its compiler.
struct ProgramSource {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  GivenExtents extents;
  /// As in CompileOptions.
  bool preparedOnly = false;
  /// Where the plans run. On a GPU, they load as a GpuExecutable.
  Device device;
  /// May be called on several threads at once. The plan's outputs are `outputs`, dense and in order.
  PlanCompiler compiler;
};

/// Compiles nothing yet.
Program makeProgram(ProgramSource source);

}  // namespace warpweld
