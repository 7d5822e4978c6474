#pragma once

// Analyses of a model that do not need its input shapes.

#include <string>
#include <vector>

#include "compiler/onnx/source.hpp"

namespace warpweld::importer {

/// Why the node cannot be compiled for any inputs, such as an unknown operator, or an empty string.
std::string problemWith(const NodeDef& node, const Model::Impl& model);

/// A line for each unsupported node, input, output and initializer.
std::vector<std::string> findUnsupported(const Model::Impl& model);

/// Gives a model that has random operators the input through which each run passes its seed.
void addSeedInput(Model::Impl& model);

/// Sets `decidesShape` on the inputs whose elements the importer needs, so that the model is compiled for
/// each of their values. Only scalars and short lists are marked: nobody wants a compilation for each image.
void markShapeInputs(Model::Impl& model);

}  // namespace warpweld::importer
