#pragma once

#include <map>
#include <vector>

#include "codegen/cpu/emit/vectors.hpp"

namespace warpweld::cpu {

/// The stack of loops and branches around the emitter's insertion point, with the values that have been
/// computed in each. This is how the emitter reuses common subexpressions and hoists loop-invariant code.
class Scopes {
 public:
  /// A Key identifies a computed value: its kind, followed by numbers whose meaning depends on the kind.
  enum class Kind : uint8_t { Node, Operand, Sum, Address, Block, Runs, Spill, Window, Quotient };
  using Key = llvm::SmallVector<int64_t, 8>;
  static Key key(Kind kind, llvm::ArrayRef<int64_t> numbers);

  explicit Scopes(VectorBuilder& builder) : builder_(&builder) {}

  /// Enters the loop or branch that the instruction `entry` jumps into. In a loop `variable` has `value`. For
  /// a branch `variable` is null, and nothing is hoisted out of it.
  void open(llvm::Instruction* entry, kernel::Expr variable, llvm::Value* value);
  void close() { scopes_.pop_back(); }

  /// The level of the outermost scope where `expr` can be computed. `isBound(expr)` must hold.
  size_t levelOf(kernel::Expr expr) const;
  bool isBound(kernel::Expr expr) const;

  /// Returns the values known for `key`. If there are none, runs `compute` to emit them in the scope at
  /// `level`, ahead of the inner scopes that are open.
  Values memoize(size_t level, const Key& key, llvm::function_ref<Values()> compute);
  bool has(const Key& key) const { return find(key) != nullptr; }
  /// Records a value in the innermost scope, such as an extra result of the running `compute`.
  void remember(const Key& key, llvm::Value* value) { scopes_.back().known[key] = {value}; }

 private:
  struct Scope {
    llvm::Instruction* entry = nullptr;
    kernel::Expr variable;
    std::map<Key, Values> known;
  };

  const Values* find(const Key& key) const;

  VectorBuilder* builder_;
  std::vector<Scope> scopes_;
};

}  // namespace warpweld::cpu
