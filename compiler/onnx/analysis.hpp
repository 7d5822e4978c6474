#pragma once

// What can be told about a model before its input shapes are known.

#include <string>
#include <vector>

#include "compiler/onnx/source.hpp"

namespace warpweld::importer {

/// Why no node like this one can be compiled; empty if that depends on its inputs.
std::string problemWith(const NodeDef& node, const Model::Impl& model);

/// A line for each unsupported node, input, output and initializer.
std::vector<std::string> findUnsupported(const Model::Impl& model);

/// Sets `decidesShape` on the inputs whose elements the importer needs. Only a scalar or a list is marked:
/// compiling again for each image would be no service.
void markShapeInputs(Model::Impl& model);

}  // namespace warpweld::importer
