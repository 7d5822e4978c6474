#pragma once

#include "compiler/builder/data_symbols.hpp"
#include "compiler/onnx/graph_scope.hpp"
#include "compiler/onnx/importer.hpp"

namespace warpweld::importer {

/// The IR function that a model's graph is imported into, with the builder and the scope that fill it.
class MainFunction {
 public:
  /// Gives `imported` a new module. The arguments must outlive this object.
  MainFunction(const Model::Impl& model, const Specialization& specialization, mlir::MLIRContext& context,
               ImportedGraph& imported);

  GraphScope& scope() { return scope_; }

  /// Defines the model's inputs that `specialization` has.
  void addArguments(const Specialization& specialization);
  Value addArgument(DataType type, const Extents& shape);
  /// The tensor that the output `name` returns. Throws if it is none.
  Value resultFor(const std::string& name);
  void addResults(const std::vector<std::string>& names);

 private:
  const Model::Impl& model_;
  mlir::func::FuncOp function_;
  DataSymbols dataSymbols_;
  Graph graph_;
  Session session_;
  GraphScope scope_;
};

}  // namespace warpweld::importer
