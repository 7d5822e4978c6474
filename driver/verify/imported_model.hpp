#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>

#include <functional>

#include <warpweld/verify.hpp>

#include "compiler/onnx/importer.hpp"

namespace warpweld::verifier {

/// A model imported for one set of inputs, before any pass. What the reference interpreter computes for this
/// graph is the standard that everything else is compared with.

class ImportedModel {
 public:
  ImportedModel(Model model, CompileOptions options, NamedTensors inputs);

  const Model& model() const { return model_; }
  const CompileOptions& options() const { return options_; }
  const NamedTensors& inputs() const { return inputs_; }
  const std::vector<std::string>& warnings() const { return graph_.warnings; }

  mlir::func::FuncOp function() const;
  std::span<const Tensor> arguments() const { return arguments_; }
  const std::vector<std::string>& outputNames() const { return outputNames_; }

  std::vector<mlir::Value> outputValues() const;

  /// Every input and every value that a node computes, in the graph's order.
  const std::vector<std::pair<std::string, mlir::Value>>& values() const { return graph_.values; }
  /// The input, output or computed value with this ONNX name, or null.
  mlir::Value find(const std::string& name) const { return byName_.lookup(name); }
  /// Whether `value` is independent of the inputs' elements.
  bool isConstant(mlir::Value value) const { return !varying_.contains(value); }
  /// The least precise float type that a value between the inputs and `value` is rounded to. For the f32
  /// output of a network that works in f16, that is f16.
  DataType computedIn(mlir::Value value) const { return computedIn_.lookup_or(value, DataType::F64); }

  /// The reference's tensors for values of `function()`. Only the ops that they need are run.
  std::vector<Tensor> compute(std::span<const mlir::Value> values) const;

  /// A fresh copy of the graph, for passes to change. Another `specialization` may have symbolic extents. It
  /// receives the values of the data symbols that have to be pinned.
  importer::ImportedGraph importAgain(importer::Specialization& specialization) const;

  void progress(std::string stage, size_t done = 0, size_t total = 0) const;

 private:
  importer::ImportedGraph importWhole(importer::Specialization& specialization) const;

  Model model_;
  CompileOptions options_;
  NamedTensors inputs_;
  importer::Specialization specialization_;
  std::unique_ptr<mlir::MLIRContext> context_;
  std::vector<Tensor> arguments_;
  importer::ImportedGraph graph_;
  std::vector<std::string> outputNames_;
  llvm::StringMap<mlir::Value> byName_;
  llvm::DenseSet<mlir::Value> varying_;
  llvm::DenseMap<mlir::Value, DataType> computedIn_;
};

/// A function that computes the results of one op, as `reference::evaluate` does.
using Evaluator = std::function<std::vector<Tensor>(mlir::Operation*, std::span<const Tensor>)>;

/// Like `ImportedModel::compute`, with `evaluate` in place of `reference::evaluate`.
std::vector<Tensor> computeWith(const ImportedModel& imported, std::span<const mlir::Value> values,
                                const Evaluator& evaluate);

/// Elements of a value that the reference takes over from another engine, in place of its own.
struct AdoptedElements {
  /// In row-major order.
  std::vector<int64_t> positions;
  /// The other engine's whole tensor, dense, with the value's type and shape.
  Tensor source;

  /// A copy of `own` with those elements replaced.
  Tensor applyTo(const Tensor& own) const;
};
using Adoptions = llvm::DenseMap<mlir::Operation*, AdoptedElements>;

/// Wraps `evaluate` so that an op's result gets the elements that `adoptions` has for that op.
Evaluator adopting(const Adoptions& adoptions, Evaluator evaluate);

}  // namespace warpweld::verifier
