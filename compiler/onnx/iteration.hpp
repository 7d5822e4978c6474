#pragma once

// Loops and branches, for the operators that have them.

#include "compiler/onnx/item.hpp"

namespace warpweld::importer {

/// What one turn of a loop gives.
struct Turn {
  /// One bool that says whether another turn is wanted. Without it, one is.
  Value goesOn;
  Items carried;
  /// Each is joined along its first axis to those of the other turns.
  Values pieces;
};

/// Imports a loop's body, for the number of a turn.
using LoopBody = std::function<Turn(const Extent& number, const Items& carried)>;

/// Runs at most `turns` turns, which must not be negative. Returns the carried values, and then the joined
/// pieces. A short loop whose length is known is unrolled, and so is one that carries a sequence or changes a
/// rank. The pieces are missing if the body cannot be imported and no run that succeeds has a turn.
Items iterate(Graph& graph, const Extent& turns, const Items& initial, const LoopBody& body);

/// `select`, for a loop's body. A loop over an axis of length 0 has no turn, but its body is still imported.
Value rowAt(Value x, int64_t axis, const Extent& index);

/// One bool as an extent that is 0 or 1.
Extent conditionOf(Value flag);

/// Computes only the branch that `condition` chooses.
Items branch(Value condition, const std::function<Items(bool)>& import);

}  // namespace warpweld::importer
