#pragma once

#include <warpweld/program.hpp>

namespace warpweld {

/// The names of the main graph's initializers.
std::vector<std::string> initializerNames(const Model& model);

/// A model like `model`, in which these inputs or initializers are constants, with copies of these values. An
/// input is then no input any more, so the compiler can fold and pack it as it does weights. Each value is on
/// the host, and has the type and shape of what it replaces.
Model withConstants(const Model& model, const NamedTensors& values);

}  // namespace warpweld
