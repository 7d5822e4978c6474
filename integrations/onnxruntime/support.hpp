#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "integrations/onnxruntime/ort.hpp"

namespace warpweld::provider {

/// The most bytes of constants in one subgraph, whose ONNX message has to stay under 2 GB.
inline constexpr size_t mostWeightBytes = size_t{1900} << 20;

/// Asks the importer which nodes it can compile, by having it import each as a model of its own.
class Support {
 public:
  /// For each of the graph's `nodes`: why ONNX Runtime has to run it, or an empty string.
  std::vector<std::string> obstaclesIn(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes);

 private:
  /// The same for one node, which has to take and give only tensors.
  std::string obstacleOf(Ort::ConstNode node);
  std::string ask(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                  std::span<const Ort::ConstValueInfo> outputs, size_t largestConstant);

  /// By the bytes of the model that was imported. ONNX Runtime asks about a graph more than once.
  std::unordered_map<std::string, std::string> answers_;
};

}  // namespace warpweld::provider
