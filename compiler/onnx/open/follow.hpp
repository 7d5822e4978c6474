#pragma once

#include <optional>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {

/// Imports a node with open inputs by its operator's ordinary function, on their padded tensors, and follows
/// each open axis through the ops that this makes. Throws if one of them would mix padding into the result.
/// With a `neutral` padding, reductions may run over an open axis.
Items importPadded(const Node& node, const Operator& known, std::optional<double> neutral = {});

/// The same for the node's own operator.
Items importPadded(const Node& node, std::optional<double> neutral = {});

}  // namespace warpweld::importer
