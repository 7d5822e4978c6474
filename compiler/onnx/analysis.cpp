#include "compiler/onnx/analysis.hpp"

#include <unordered_set>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"
#include "runtime/plan/seed.hpp"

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
      if (code != nullptr && *code != 0 && narrowTypeFromOnnx(*code) == nullptr) dataTypeFromOnnx(*code);
    } catch (const Error& error) {
      return error.what();
    }
  }
  return {};
}

/// What the user can do about an operator that Warpweld lacks.
std::string remedyFor(const NodeDef& node) {
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc") {
    return "ONNX Runtime saved this file for one processor's layout; use the original file, or save it again "
           "with "
           "graph_optimization_level=ORT_ENABLE_EXTENDED";
  }
  if (node.domain == "com.microsoft") {
    return node.type.ends_with("Search") || node.type == "Sampling"
               ? "compile the encoder and the decoder as models of their own, and search in your program"
               : "use the file as it was before ONNX Runtime's tools rewrote it";
  }
  if (node.domain.starts_with("org.pytorch") || node.type == "ATen")
    return "export the model again, with no fallback to PyTorch's own operators";
  if (node.domain.starts_with("ai.onnx.preview") || node.domain.starts_with("ai.onnx.training"))
    return "export the model for inference, in ONNX's standard operators";
  if (node.domain.empty() || node.domain.starts_with("ai.onnx"))
    return "cut the model at this node, and do its work in your program";
  return "export the model with ONNX's standard operators in its place, or add a function that defines it";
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
    const auto function = model_.functions.find(functionName(node));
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
    if (const Operator* known = Registry::get().find(node)) {
      for (const size_t index : known->inputs.bestKnown) {
        if (index < node.inputs.size() && isModelInput(node.inputs[index])) needed.insert(node.inputs[index]);
      }
    }
  }

  bool isModelInput(const std::string& name) const { return llvm::is_contained(model_.graph.inputs, name); }

  bool needsInput(const NodeDef& node, size_t index, bool resultNeeded) {
    if (const auto function = model_.functions.find(functionName(node)); function != model_.functions.end()) {
      const GraphDef& body = function->second.body;
      auto [entry, isNew] = functions_.try_emplace({&body, resultNeeded});
      if (isNew && resultNeeded) entry->second.insert(body.outputs.begin(), body.outputs.end());
      if (isNew) extend(body, entry->second);
      return index < body.inputs.size() && entry->second.contains(body.inputs[index]);
    }
    const Operator* known = Registry::get().find(node);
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
  if (model.functions.contains(functionName(node))) return {};
  if (Registry::get().find(node) == nullptr) return "the operator is not supported: " + remedyFor(node);
  return node.problem.empty() ? checkTypeAttributes(node) : node.problem;
}

std::vector<std::string> findUnsupported(const Model::Impl& model) { return UnsupportedFinder(model).find(); }

void addSeedInput(Model::Impl& model) {
  bool isRandom = false;
  forEachNode(model, [&](const NodeDef& node) {
    isRandom |= node.domain.empty() &&
                (node.type.starts_with("Random") || node.type == "Bernoulli" || node.type == "Multinomial");
  });
  const std::string name(seedInputName);
  // A model that Warpweld has written has the input already.
  if (!isRandom || llvm::is_contained(model.graph.inputs, name)) return;
  model.graph.inputs.push_back(name);
  model.inputs.push_back({.name = name, .type = DataType::I64, .hasDefault = true});
  const Tensor zero = Tensor::allocate(DataType::I64, {});
  *zero.mutableData<int64_t>() = 0;
  model.graph.initializers[name] = zero;
}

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
