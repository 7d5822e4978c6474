#pragma once

#include <span>
#include <string>
#include <vector>

#include "integrations/onnxruntime/ort.hpp"

namespace warpweld::provider {

/// Groups the nodes that have no obstacle into as few subgraphs as possible, so that no path leaves a
/// subgraph and comes back to it. `nodes` are in topological order, and so is each subgraph.
std::vector<std::vector<Ort::ConstNode>> partition(std::span<const Ort::ConstNode> nodes,
                                                   std::span<const std::string> obstacles);

}  // namespace warpweld::provider
