#pragma once

#include <map>
#include <string>
#include <vector>

#include <warpweld/model.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::importer {

/// What a model is imported for.
struct Specialization {
  struct Input {
    std::string name;
    Shape shape;
    /// Empty if dense.
    Shape strides;
    /// If defined, the input is this constant: it decides a shape.
    Tensor value;
  };
  /// The main function's arguments, in order: every input without a default, and those whose default the
  /// caller replaces.
  std::vector<Input> inputs;
  /// Values of the graph, by ONNX name, to return after its outputs.
  std::vector<std::string> extraOutputs;
};

/// The axes of a value whose extents depend on the data, and an int64 of rank 0 for each.
struct OpenAxes {
  Shape axes;
  std::vector<mlir::Value> counts;
};

struct ImportedGraph {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<std::string> warnings;
  /// Every ONNX value that is a stored tensor, in the graph's order. Valid until a pass runs.
  std::vector<std::pair<std::string, mlir::Value>> values;
  /// For those of them that are padded.
  std::map<std::string, OpenAxes> open;
};

/// Translates the model into verified graph IR. Throws an Error that lists every unsupported node.
ImportedGraph importModel(const Model& model, const Specialization& specialization,
                          mlir::MLIRContext& context);

}  // namespace warpweld::importer
