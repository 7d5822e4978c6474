#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/model.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::importer {

/// The input shapes, strides and constant inputs that a model is imported for. Extents may be symbolic.
struct Specialization {
  struct Input {
    std::string name;
    Extents shape;
    /// Empty if dense.
    Extents strides;
    /// The input's elements, if a shape depends on them. The importer then treats the input as a constant.
    Tensor value;
  };
  /// The main function's arguments, in order: every input without a default, and those whose default the
  /// caller replaces.
  std::vector<Input> inputs;
  /// Values of the graph, by ONNX name, to return after its outputs.
  std::vector<std::string> extraOutputs;
  /// The symbols of the inputs' extents, if they have any.
  Symbols* symbols = nullptr;
  /// The data symbols that are compiled as constants, by their numbers.
  std::map<size_t, int64_t> pinned;
  /// A data symbol that has to be pinned, but whose value is not known yet.
  std::optional<size_t> wanted;
};

/// A model in graph IR, and the IR values that its ONNX names stand for.
struct ImportedGraph {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<std::string> warnings;
  /// The IR value of each ONNX tensor that has one, in the graph's order. Valid until a pass runs.
  std::vector<std::pair<std::string, mlir::Value>> values;
  Symbols* symbols = nullptr;
  /// Set if the graph ends at a data symbol that has to be pinned. It then has no outputs, and a run throws
  /// `OtherSize` with the symbol's value.
  std::optional<size_t> wanted;
  /// Who needs that constant, if the importer does.
  std::string wantedBy;
};

/// Translates the model into verified graph IR. Throws an Error that lists every unsupported node.
ImportedGraph importModel(const Model& model, Specialization specialization, mlir::MLIRContext& context);

}  // namespace warpweld::importer
