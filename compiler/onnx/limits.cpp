#include "compiler/onnx/limits.hpp"

#include <format>

#include "compiler/onnx/source.hpp"

namespace warpweld::importer {
namespace {

/// Counts the nodes that a model would have with its functions inlined, without inlining them.
class NodeCounter {
 public:
  explicit NodeCounter(const Model::Impl& model) : model_(model) {}

  size_t count(const GraphDef& graph, int depth) {
    // A function that calls itself counts once, and the importer refuses its nesting.
    if (depth > maxNesting || !counts_.try_emplace(&graph).second) return counts_[&graph];
    size_t total = 0;
    for (const NodeDef& node : graph.nodes) {
      ++total;
      for (const GraphDef* inner : subgraphsOf(node)) total += count(*inner, depth + 1);
      if (const auto called = model_.functions.find(functionName(node)); called != model_.functions.end())
        total += count(called->second.body, depth + 1);
      if (total > maxOps) {
        invalid(std::format("{}: {} brings the model over the limit of {} nodes, with its functions inlined",
                            model_.source, describe(node), maxOps));
      }
    }
    return counts_[&graph] = total;
  }

 private:
  const Model::Impl& model_;
  std::unordered_map<const GraphDef*, size_t> counts_;
};

}  // namespace

void checkNodeCount(const Model::Impl& model) { NodeCounter(model).count(model.graph, 0); }

}  // namespace warpweld::importer
