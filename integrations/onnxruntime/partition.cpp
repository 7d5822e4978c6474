#include "integrations/onnxruntime/partition.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "integrations/onnxruntime/support.hpp"
#include "integrations/onnxruntime/to_onnx.hpp"

namespace warpweld::provider {
namespace {

/// For each node, how often a path from it to an output changes between Warpweld and ONNX Runtime, at most.
/// So each node runs as late as it can, which keeps shape arithmetic and dequantised weights with their
/// users.
std::vector<size_t> changesAfter(std::span<const Ort::ConstNode> nodes,
                                 std::span<const std::string> obstacles) {
  std::vector<size_t> changes(nodes.size());
  std::unordered_map<std::string, size_t> changesOfReaders;
  for (size_t index = nodes.size(); index-- > 0;) {
    size_t& count = changes[index];
    for (const Ort::ConstValueInfo value : valuesWrittenBy(nodes[index]))
      count = std::max(count, changesOfReaders[value.GetName()]);
    // Warpweld's nodes have even counts.
    if ((count % 2 == 0) != obstacles[index].empty()) ++count;
    for (const Ort::ConstValueInfo value : valuesReadBy(nodes[index])) {
      size_t& most = changesOfReaders[value.GetName()];
      most = std::max(most, count);
    }
  }
  return changes;
}

/// Whether anything outside the subgraph uses one of its values. A model needs an output.
bool hasOutput(std::span<const Ort::ConstNode> subgraph) {
  std::unordered_set<size_t> inside;
  for (const Ort::ConstNode node : subgraph) inside.insert(node.GetId());
  const auto leaves = [&](Ort::ConstValueInfo value) {
    return value.IsGraphOutput() || std::ranges::any_of(value.GetConsumers(), [&](const auto& consumer) {
             return !inside.contains(consumer.node.GetId());
           });
  };
  return std::ranges::any_of(
      subgraph, [&](Ort::ConstNode node) { return std::ranges::any_of(valuesWrittenBy(node), leaves); });
}

/// Cuts `nodes` wherever their weights would no longer fit in one model.
void appendCut(std::span<const Ort::ConstNode> nodes, std::vector<std::vector<Ort::ConstNode>>& subgraphs) {
  subgraphs.emplace_back();
  std::unordered_set<std::string> held;
  size_t heldBytes = 0;
  const auto hold = [&](Ort::ConstNode node) {
    for (const Ort::ConstValueInfo value : valuesReadBy(node)) {
      if (held.insert(value.GetName()).second) heldBytes += constantBytes(value);
    }
  };
  for (const Ort::ConstNode node : nodes) {
    hold(node);
    if (heldBytes > mostWeightBytes) {
      subgraphs.emplace_back();
      held.clear();
      heldBytes = 0;
      hold(node);
    }
    subgraphs.back().push_back(node);
  }
}

}  // namespace

std::vector<std::vector<Ort::ConstNode>> partition(std::span<const Ort::ConstNode> nodes,
                                                   std::span<const std::string> obstacles) {
  const std::vector<size_t> changes = changesAfter(nodes, obstacles);
  std::map<size_t, std::vector<Ort::ConstNode>, std::greater<>> groups;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (obstacles[index].empty()) groups[changes[index]].push_back(nodes[index]);
  }
  std::vector<std::vector<Ort::ConstNode>> subgraphs;
  for (const auto& [count, group] : groups) appendCut(group, subgraphs);
  std::erase_if(subgraphs, std::not_fn(hasOutput));
  return subgraphs;
}

}  // namespace warpweld::provider
