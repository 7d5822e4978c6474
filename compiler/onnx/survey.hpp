#pragma once

#include "compiler/onnx/importer.hpp"

namespace warpweld::importer {

/// What an import finds if it goes on past every node that fails.
struct Survey {
  /// A line for each node, input or output that cannot be compiled.
  std::vector<std::string> obstacles;
  /// A line for each node that fails for the actual values of symbolic extents, and may work for others.
  std::vector<std::string> misfits;
  /// The nodes that could not be tried, since one of their inputs has no value.
  std::vector<std::string> untried;
};

/// `specialization` may leave out any of the model's inputs.
Survey surveyModel(const Model& model, const Specialization& specialization, mlir::MLIRContext& context);

}  // namespace warpweld::importer
