#pragma once

// Formulas that convert between numbers and the codes of the narrow types.

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

Item narrowConstant(Graph& graph, const PackedTensor& packed);

/// A model's input of a narrow type. Only the low bits of each byte count.
Item narrowInput(Value bytes, const NarrowType& type);

/// The numbers that a tensor holds: f32 for a narrow float, and int8 or uint8 for a narrow integer. A tensor
/// of any other type is returned as it is.
Value numbersOf(const Item& item);

/// `x` converted to `type` by the rules of Cast, with the node's attributes `saturate` and `round_mode`.
Item castToNarrow(const Node& node, Value x, const NarrowType& type);

}  // namespace warpweld::importer
