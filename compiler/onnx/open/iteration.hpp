#pragma once

#include "compiler/onnx/open/item.hpp"

namespace warpweld::importer {

/// What one turn of a loop gives.
struct Turn {
  /// Whether another is wanted.
  Value goesOn;
  Items carried;
  /// Each is stacked with those of the other turns.
  Items rows;
  /// Each is appended to one of the values that grow.
  Items pieces;
};

/// What a loop starts from.
struct LoopState {
  Items carried;
  /// These only grow along their first axis, and the body does not see them.
  Items grown;
  bool hasRows = false;
};

/// Imports a loop's body, for the int64 number of a turn.
using LoopBody = std::function<Turn(Value number, const Items& carried)>;

/// Runs at most `turns` turns, if `starts`. Returns the carried values, the grown ones, and the stacks. A
/// short loop whose length is known is written out, and so is one whose shapes change from turn to turn.
Items iterate(Value turns, Value starts, const LoopState& initial, const LoopBody& body);

/// Computes only the branch that `condition` chooses.
Items branch(Value condition, const std::function<Items(bool)>& import);

}  // namespace warpweld::importer
