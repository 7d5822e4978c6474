#include "compiler/onnx/analysis.hpp"

#include <unordered_set>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

using Names = std::unordered_set<std::string>;

/// An error message if an attribute of the node names an unsupported element type, and else empty.
std::string checkTypeAttributes(const NodeDef& node) {
  for (const char* name : {"to", "dtype", "output_dtype", "output_datatype"}) {
    const auto attribute = node.attributes.find(name);
    const auto* code =
        attribute == node.attributes.end() ? nullptr : std::get_if<int64_t>(&attribute->second);
    try {
      if (code != nullptr && *code != 0) dataTypeFromOnnx(*code);
    } catch (const Error& error) {
      return error.what();
    }
  }
  return {};
}

class UnsupportedFinder {
 public:
  explicit UnsupportedFinder(const Model::Impl& model) : model_(model), lines_(model.problems) {}

  std::vector<std::string> find() {
    pending_ = {&model_.graph};
    while (!pending_.empty()) {
      const GraphDef& graph = *pending_.back();
      pending_.pop_back();
      for (const NodeDef& node : graph.nodes) visit(node);
    }
    return lines_;
  }

 private:
  void visit(const NodeDef& node) {
    if (const std::string problem = problemWith(node, model_); !problem.empty()) {
      lines_.push_back(describe(node) + ": " + problem);
    }
    std::ranges::copy(subgraphsOf(node), std::back_inserter(pending_));
    const auto function = model_.functions.find(operatorName(node));
    if (function != model_.functions.end() && called_.insert(function->first).second) {
      pending_.push_back(&function->second.body);
    }
  }

  const Model::Impl& model_;
  std::vector<std::string> lines_;
  std::vector<const GraphDef*> pending_;
  Names called_;
};

/// A backward dataflow analysis that finds the ONNX values whose elements must be known at compile time.
class NeededValues {
 public:
  explicit NeededValues(const Model::Impl& model) : model_(model) {}

  void extend(const GraphDef& graph, Names& needed) {
    if (depth_ == maxNesting) return;  // The importer refuses this.
    ++depth_;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) visit(*node, needed);
    --depth_;
  }

 private:
  void visit(const NodeDef& node, Names& needed) {
    const bool resultNeeded =
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
    for (const GraphDef* graph : subgraphsOf(node)) {
      if (resultNeeded) needed.insert(graph->outputs.begin(), graph->outputs.end());
      extend(*graph, needed);
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (!node.inputs[index].empty() && needsInput(node, index, resultNeeded))
        needed.insert(node.inputs[index]);
    }
    if (const Operator* known = Registry::get().find(operatorName(node))) {
      for (const size_t index : known->inputs.bestKnown) {
        if (index < node.inputs.size() && isModelInput(node.inputs[index])) needed.insert(node.inputs[index]);
      }
    }
  }

  bool isModelInput(const std::string& name) const { return llvm::is_contained(model_.graph.inputs, name); }

  bool needsInput(const NodeDef& node, size_t index, bool resultNeeded) {
    if (const auto function = model_.functions.find(operatorName(node)); function != model_.functions.end()) {
      const GraphDef& body = function->second.body;
      auto [entry, isNew] = functions_.try_emplace({&body, resultNeeded});
      if (isNew && resultNeeded) entry->second.insert(body.outputs.begin(), body.outputs.end());
      if (isNew) extend(body, entry->second);
      return index < body.inputs.size() && entry->second.contains(body.inputs[index]);
    }
    const Operator* known = Registry::get().find(operatorName(node));
    if (known == nullptr) return false;
    // These operators' results count as run-time data, even if a shape is computed from them.
    if (llvm::is_contained(
            {"NonZero",   "Compress",   "Unique",      "NonMaxSuppression", "TopK",           "ArgMin",
             "ArgMax",    "Less",       "LessOrEqual", "Greater",           "GreaterOrEqual", "Equal",
             "ReduceSum", "ReduceMean", "ReduceMin",   "ReduceMax",         "CumSum",         "MatMul",
             "Gemm",      "Conv"},
            node.type))
      resultNeeded = false;
    return llvm::is_contained(known->inputs.constant, index) ||
           (resultNeeded && !llvm::is_contained(known->inputs.shapeOnly, index));
  }

  const Model::Impl& model_;
  std::map<std::pair<const GraphDef*, bool>, Names> functions_;
  int depth_ = 0;
};

}  // namespace

std::string problemWith(const NodeDef& node, const Model::Impl& model) {
  if (model.functions.contains(operatorName(node))) return {};
  if (Registry::get().find(operatorName(node)) == nullptr) return "the operator is not supported";
  return node.problem.empty() ? checkTypeAttributes(node) : node.problem;
}

std::vector<std::string> findUnsupported(const Model::Impl& model) { return UnsupportedFinder(model).find(); }

void markShapeInputs(Model::Impl& model) {
  Names needed;
  NeededValues(model).extend(model.graph, needed);
  constexpr int64_t longestList = 4096;
  for (ValueInfo& input : model.inputs) {
    const bool isList =
        input.shape.size() == 1 &&
        input.shape[0].extent <= (isFloat(input.type) ? 2 * static_cast<int64_t>(maxRank) : longestList);
    input.decidesShape = needed.contains(input.name) && (input.shape.empty() || isList);
  }
}

}  // namespace warpweld::importer
