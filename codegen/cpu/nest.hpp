#pragma once

#include <string>
#include <vector>

#include "codegen/kernel/kernel.hpp"

namespace warpweld::cpu {

/// A scheduled kernel is a tree of loops around stores. It has no other statements: the emitter computes
/// each value once, just before its first use, in the outermost loop that binds its variables.
///
/// A value that depends on a lane variable is a vector. Lane variables have no loop, any extent up to a few
/// registers is fine, and a value depends on at most one. A Reduce may have one as its last variable.
/// Reduce nodes in one body that have the same variables share their loops, with one accumulator each:
/// a register block is a list of stores whose indices differ by constants.
struct Statement {
  enum class Kind : uint8_t { Loop, If, Store };
  Kind kind = Kind::Store;
  /// A Loop's variable, or an If's scalar condition. Nothing is hoisted out of an If.
  kernel::Expr head;
  std::vector<Statement> body;
  kernel::Store store;
};

using Block = std::vector<Statement>;

/// `body` inside loops over `variables`, outermost first. Constants among them are skipped.
Block loops(llvm::ArrayRef<kernel::Expr> variables, Block body);
Block when(kernel::Expr condition, Block body);
Block stores(llvm::ArrayRef<kernel::Store> list);
void append(Block& block, Block more);

/// Where piece number `piece` of `size` starts. The last one is moved back to end at `total`.
inline kernel::Expr pieceStart(kernel::Expr piece, int64_t size, int64_t total) {
  return binary(kernel::Op::Min, piece * size, total - size);
}

/// Every expression that the statements hold.
std::vector<kernel::Expr> rootsOf(const Block& block);
void rewrite(Block& block, kernel::Substitution& substitution);

/// One launch. Threads share out the values of `task`, in runs of neighbours.
struct Nest {
  /// The constant 0 if there is one task.
  kernel::Expr task;
  Block body;
  /// See `Launch::isAuxiliary`.
  bool isAuxiliary = false;
};

}  // namespace warpweld::cpu
