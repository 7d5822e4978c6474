#pragma once

#include <llvm/ADT/DenseMap.h>

#include <span>
#include <vector>

#include "compiler/ir/dialect.hpp"
#include "compiler/reference/bools.hpp"

namespace warpweld::reference {

/// Runs the ops of a block in order over any kind of `Value`, and returns the terminator's operands.
/// `step(op, operands)` gives an op's results. Each value is dropped after its last use. Symbolic extents
/// have their actual values meanwhile.
template <typename Value, typename Step>
std::vector<Value> runBlock(mlir::Block& block, std::span<const Value> arguments, const Step& step) {
  const ActualExtents actual;
  struct Live {
    Value value;
    int64_t uses = 0;
  };
  llvm::DenseMap<mlir::Value, Live> live;
  const auto define = [&](mlir::ValueRange names, std::span<const Value> values) {
    for (size_t i = 0; i < names.size(); ++i) {
      const int64_t uses = std::distance(names[i].use_begin(), names[i].use_end());
      if (uses > 0) live[names[i]] = {.value = values[i], .uses = uses};
    }
  };
  const auto operandsOf = [&](mlir::Operation* op) {
    std::vector<Value> operands;
    for (const mlir::Value operand : op->getOperands()) {
      const auto entry = live.find(operand);
      operands.push_back(entry->second.value);
      if (--entry->second.uses == 0) live.erase(entry);
    }
    return operands;
  };
  std::vector<Value> given(arguments.begin(), arguments.end());
  if constexpr (std::is_same_v<Value, Tensor>) llvm::transform(given, given.begin(), canonicalBools);
  define(block.getArguments(), given);
  for (mlir::Operation& op : block.without_terminator()) define(op.getResults(), step(&op, operandsOf(&op)));
  return operandsOf(block.getTerminator());
}

}  // namespace warpweld::reference
