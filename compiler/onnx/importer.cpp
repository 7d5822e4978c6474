#include "compiler/onnx/importer.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include <format>

#include "compiler/ir/data_sizes.hpp"
#include "compiler/onnx/analysis.hpp"
#include "compiler/onnx/grid_precision.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/main_function.hpp"

namespace warpweld::importer {
namespace {

[[noreturn]] void refuse(const Model::Impl& model, const std::vector<std::string>& lines) {
  unsupported(std::format("{} cannot be compiled:\n  {}", model.source, llvm::join(lines, "\n  ")));
}

/// Imports the main graph. An unsupported node and its dependents are skipped, so that one error can list all
/// the unsupported nodes.
void importNodes(const Model::Impl& model, GraphScope& scope, mlir::MLIRContext& context) {
  std::vector<std::string> problems = findUnsupported(model);
  const bool refusedAlready = !problems.empty();
  if (!model.problems.empty()) refuse(model, problems);
  for (const NodeDef& node : model.graph.nodes) {
    scope.graph().setLocation(ww::nodeLocation(&context, node.name));
    auto isMissing = [&](const std::string& name) { return !scope.find(name); };
    if (!problems.empty() && llvm::any_of(valuesReadBy(node), isMissing)) continue;
    try {
      scope.import(node);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        if (problems.empty()) throw Error(error.kind(), model.source + ": " + error.what());
      } else if (!refusedAlready || problemWith(node, model).empty()) {
        problems.emplace_back(error.what());
      }
    }
  }
  if (!problems.empty()) refuse(model, problems);
}

/// Erases unused ops, except those whose results have ONNX names, or that define symbols.
void eraseLeftovers(mlir::Block& block, const ImportedGraph& imported) {
  llvm::DenseSet<mlir::Value> named;
  for (const auto& [name, value] : imported.values) named.insert(value);

  const auto isNamed = [&](mlir::Value value) { return named.contains(value); };
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (&op == &block.back() || ww::definesSymbols(&op)) continue;
    if (op.use_empty() && llvm::none_of(op.getResults(), isNamed)) op.erase();
  }
}

/// Widens the sampling grids and erases the leftovers of each function that is called, and erases the loop
/// bodies that are not. One sweep is enough, since a body comes after its caller in the module.
void finishFunctions(ImportedGraph& imported) {
  const auto functions = llvm::to_vector(imported.module->getOps<mlir::func::FuncOp>());
  for (mlir::func::FuncOp function : functions) {
    // A body that was given up half way still uses the values around it.
    if (function.getNumResults() == 0 && function.getSymName() != "main")
      function.front().dropAllReferences();
  }
  llvm::StringSet<> called = {"main"};
  for (mlir::func::FuncOp function : functions) {
    if (!called.contains(function.getSymName())) {
      function.front().dropAllDefinedValueUses();
      function.erase();
      continue;
    }
    llvm::append_range(imported.warnings, widenSamplingGrids(function));
    eraseLeftovers(function.front(), imported);
    for (ww::LoopOp loop : function.front().getOps<ww::LoopOp>()) called.insert(loop.getBody());
  }
}

/// Pins every symbol if a tensor of constant size is over the limit for a graph with symbols.
void checkConstantSizes(mlir::ModuleOp module) {
  const Extents symbolic = ww::symbolicExtentsIn(module);
  if (symbolic.empty()) return;
  module.walk([&](mlir::Operation* op) {
    for (const mlir::Value value : op->getOperands()) {
      if (ww::countOf(value).range().low > maxSymbolicElements) symbolic.fixed();
    }
  });
}

ImportedGraph importOnce(const Model::Impl& source, const Specialization& specialization,
                         mlir::MLIRContext& context) {
  ImportedGraph imported;
  MainFunction main(source, specialization, context, imported);
  GraphScope& scope = main.scope();
  if (source.problems.empty()) {
    main.addArguments(specialization);
    for (const ValueInfo& input : source.inputs) {
      if (!input.hasDefault && !scope.find(input.name))
        invalid(std::format("input \"{}\" is missing", input.name));
    }
  }
  std::vector<std::string> outputs = source.graph.outputs;
  llvm::append_range(outputs, specialization.extraOutputs);
  try {
    importNodes(source, scope, context);
  } catch (const ReachedWantedSymbol&) {
    imported.wanted = specialization.wanted;
    outputs.clear();
  }

  scope.graph().setLocation(mlir::UnknownLoc::get(&context));
  const auto note = [&](const std::string& name) {
    if (const Item item = scope.find(name); item.isTensor() && item.narrowType() == nullptr)
      imported.values.emplace_back(name, item.tensor().ir());
  };
  for (const auto& input : specialization.inputs) note(input.name);
  for (const NodeDef& node : source.graph.nodes) llvm::for_each(node.outputs, note);
  main.addResults(outputs);
  finishFunctions(imported);
  checkConstantSizes(*imported.module);
  return imported;
}

}  // namespace

ImportedGraph importModel(const Model& model, Specialization specialization, mlir::MLIRContext& context) {
  const ActualExtents symbolic(/*inForce=*/false);
  std::string cause;
  while (true) {
    try {
      ImportedGraph imported = importOnce(model.impl(), specialization, context);
      imported.wantedBy = cause;
      return imported;
    } catch (const PinSymbols& pinned) {
      if (!pinned.dataSymbol) throw;
      specialization.wanted = pinned.dataSymbol;
      cause = pinned.cause;
    }
  }
}

}  // namespace warpweld::importer
