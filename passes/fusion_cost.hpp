#pragma once

#include <optional>

#include "compiler/ir/dialect.hpp"

/// The cost model of fusion. Its unit is one simple operation on one element.
namespace warpweld::passes {

/// One way in which a kernel's result asks for a value. Each way is computed anew.
struct Access {
  /// Stands for the index: equal paths ask at equal indices. 0 is the result's own index.
  size_t path = 0;
  /// How many elements are asked for, repeats included.
  double evaluations = 0;
  /// Each element is asked for once, by a loop that can be reordered.
  bool oneToOne = true;
  /// If set, the only repeats come from this broadcast, so putting its axes innermost avoids them.
  ww::BroadcastOp repeatedBy;
  /// The value is read once for each tap of a sampler.
  bool sampled = false;
};

/// How `access` to the result of `use`'s owner asks for that operand.
Access accessThrough(mlir::OpOperand& use, Access access);

/// The work for one element of the result, and the amount of code.
double workOf(mlir::Operation* op);
int64_t codeSizeOf(mlir::Operation* op);

/// What it costs to store `value` with a kernel of its own, and load it again.
double storingCost(mlir::Value value);

}  // namespace warpweld::passes
