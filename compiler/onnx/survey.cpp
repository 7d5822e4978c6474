#include "compiler/onnx/survey.hpp"

#include "compiler/onnx/analysis.hpp"
#include "compiler/onnx/main_function.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld::importer {
namespace {

using NamedExtents = std::map<std::string, Extent>;

NamedExtents namedExtents(const Model& model, const Specialization& specialization) {
  NamedExtents extents;
  for (const Specialization::Input& given : specialization.inputs) {
    const ValueInfo& input = *std::ranges::find(model.inputs(), given.name, &ValueInfo::name);
    for (const auto [dimension, extent] : llvm::zip(input.shape, given.shape)) {
      if (!dimension.name.empty()) extents.emplace(dimension.name, extent);
    }
  }
  return extents;
}

/// Gives the outputs of a node that was not imported the shapes that the file declares, so that the nodes
/// after it can be tried. Integers and lists are left out, since their elements may decide shapes.
void addStandIns(const NodeDef& node, const NamedExtents& named, MainFunction& main) {
  for (const std::string& name : node.outputs) {
    const ValueInfo* info = main.scope().declared(name);
    if (info == nullptr || !isFloat(info->type) || info->shape.size() < 2) continue;
    Extents shape;
    for (const Dimension& dimension : info->shape) {
      if (dimension.extent < 0 && !named.contains(dimension.name)) break;
      shape.push_back(dimension.extent < 0 ? named.at(dimension.name) : dimension.extent);
    }
    try {
      if (shape.size() == info->shape.size()) main.scope().define(name, main.addArgument(info->type, shape));
    } catch (const Error&) {
      continue;  // A declared shape is only a hint, and this one is over a limit.
    }
  }
}

/// Whether `findUnsupported` has reported the node, or one within it.
bool isReported(const std::string& message, const std::vector<std::string>& reported) {
  return llvm::any_of(reported, [&](const std::string& line) { return message.ends_with(line); });
}

}  // namespace

Survey surveyModel(const Model& model, const Specialization& specialization, mlir::MLIRContext& context) {
  const ActualExtents symbolic(/*inForce=*/false);
  const std::vector<std::string> reported = findUnsupported(model.impl());
  Survey survey{.obstacles = reported};
  ImportedGraph imported;
  MainFunction main(model.impl(), specialization, context, imported);
  main.addArguments(specialization);
  GraphScope& scope = main.scope();
  const NamedExtents named = namedExtents(model, specialization);

  const auto tryNode = [&](const NodeDef& node) {
    if (!problemWith(node, model.impl()).empty()) return false;
    if (llvm::any_of(valuesReadBy(node), [&](const std::string& name) { return !scope.find(name); })) {
      survey.untried.push_back(describe(node));
      return false;
    }
    const size_t guards = imported.symbols->guards().size();
    try {
      scope.import(node);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::InvalidInput) throw;
      // A check that fails for some sizes only leaves a guard, which a later check may rely on.
      const bool dependsOnSizes = error.kind() == ErrorKind::InvalidInput &&
                                  (imported.symbols->guards().size() > guards || !survey.misfits.empty());
      if (!isReported(error.what(), reported))
        (dependsOnSizes ? survey.misfits : survey.obstacles).emplace_back(error.what());
    } catch (const PinSymbols& pinned) {
      if (!pinned.dataSymbol) throw;
      // The node is compiled for each value of a size from the data, which only a run can give.
      survey.untried.push_back(describe(node));
    }
    return false;
  };
  for (const NodeDef& node : model.impl().graph.nodes) {
    if (!tryNode(node)) addStandIns(node, named, main);
  }
  for (const std::string& name : model.impl().graph.outputs) {
    try {
      if (scope.find(name) && model.impl().problems.empty()) main.resultFor(name);
    } catch (const Error& error) {
      survey.obstacles.emplace_back(error.what());
    }
  }
  // A loop's body that was given up half way still uses the values around it.
  imported.module->getBody()->dropAllReferences();
  return survey;
}

}  // namespace warpweld::importer
