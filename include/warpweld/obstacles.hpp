#pragma once

#include <string>
#include <vector>

#include <warpweld/model.hpp>
#include <warpweld/options.hpp>

namespace warpweld {

/// What stands in the way of compiling a model.
struct Obstacles {
  /// A line for each node, input or output that cannot be compiled, with the reason.
  std::vector<std::string> found;
  /// Why a part of the model could not be checked, if there is one.
  std::vector<std::string> unchecked;
};

/// Goes through the whole model as `compile` would, and on past each failure, but generates no code. Where
/// `options` leave a dynamic axis open, it tries everyday sizes.
Obstacles findObstacles(const Model& model, const CompileOptions& options = {});

}  // namespace warpweld
