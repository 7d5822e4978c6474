#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <functional>
#include <optional>
#include <vector>

#include "codegen/kernel/expr.hpp"

namespace warpweld::kernel {

/// `node` with other operands, simplified again.
Expr rebuild(Expr node, llvm::ArrayRef<Expr> operands);

/// Every node that `roots` reach, each once, operands before their users.
std::vector<Expr> reachable(llvm::ArrayRef<Expr> roots);

/// Replaces nodes, and rebuilds what depends on them. It remembers its work from one call to the next.
class Substitution {
 public:
  Substitution() = default;
  Substitution(Expr from, Expr to) { set(from, to); }
  /// `rule` sees each node after its operands were replaced, and returns it or what replaces it.
  explicit Substitution(std::function<Expr(Expr)> rule) : rule_(std::move(rule)) {}

  /// `to` is not itself rewritten. Setting a constant, as a variable of extent 1 is, does nothing.
  void set(Expr from, Expr to);
  Expr operator()(Expr expr);

 private:
  llvm::DenseMap<const Node*, Expr> done_;
  std::function<Expr(Expr)> rule_;
};

/// Replaces each Lookup by its value, and each Likely by its general side.
Substitution inlineLookups();

/// How far `index` moves when `variable` grows by one, if that is always the same.
std::optional<int64_t> strideOf(Expr index, Expr variable);

}  // namespace warpweld::kernel
