#pragma once

#include <map>
#include <vector>

#include "codegen/cpu/emit/vectors.hpp"

namespace warpweld::cpu {

/// The open loops and branches of a function, and what has been computed in each.
class Scopes {
 public:
  /// Names a computation: its kind, and then numbers of its own.
  enum class Kind : uint8_t { Node, Operand, Sum, Address, Block, Runs, Spill, Window };
  using Key = llvm::SmallVector<int64_t, 8>;
  static Key key(Kind kind, llvm::ArrayRef<int64_t> numbers);

  explicit Scopes(VectorBuilder& builder) : builder_(&builder) {}

  /// Goes on in `block`, which is a loop's over `variable`. Without a variable, nothing is hoisted out.
  void open(mlir::Block* block, kernel::Expr variable, mlir::Value value);
  /// Goes on after the op that holds the innermost scope.
  void close();

  /// The outermost scope where `expr` can be computed; none of its variables may be unbound.
  size_t levelOf(kernel::Expr expr) const;
  bool isBound(kernel::Expr expr) const;

  /// What `compute` gave for `key`. It runs once, as if the scopes inside `level` were not open yet.
  Values memoize(size_t level, const Key& key, llvm::function_ref<Values()> compute);
  bool has(const Key& key) const { return find(key) != nullptr; }
  /// Notes a further result of the running `compute`.
  void remember(const Key& key, mlir::Value value) { scopes_.back().known[key] = {value}; }

 private:
  struct Scope {
    mlir::Block* block = nullptr;
    kernel::Expr variable;
    std::map<Key, Values> known;
  };

  const Values* find(const Key& key) const;

  VectorBuilder* builder_;
  std::vector<Scope> scopes_;
};

}  // namespace warpweld::cpu
