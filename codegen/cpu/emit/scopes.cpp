#include "codegen/cpu/emit/scopes.hpp"

namespace warpweld::cpu {

using kernel::Expr;

Scopes::Key Scopes::key(Kind kind, llvm::ArrayRef<int64_t> numbers) {
  Key key{static_cast<int64_t>(kind)};
  llvm::append_range(key, numbers);
  return key;
}

void Scopes::open(llvm::Instruction* entry, Expr variable, llvm::Value* value) {
  scopes_.push_back({entry, variable});
  if (variable) remember(key(Kind::Node, variable.id()), value);
}

size_t Scopes::levelOf(Expr expr) const {
  size_t level = scopes_.size() - 1;
  while (level > 0 && scopes_[level].variable && !expr.dependsOn(scopes_[level].variable)) --level;
  return level;
}

bool Scopes::isBound(Expr expr) const {
  return llvm::all_of(expr.variables(), [&](Expr variable) {
    return variable.isLane() ||
           llvm::any_of(scopes_, [&](const Scope& scope) { return scope.variable == variable; });
  });
}

const Values* Scopes::find(const Key& key) const {
  for (const Scope& scope : llvm::reverse(scopes_)) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return &found->second;
  }
  return nullptr;
}

Values Scopes::memoize(size_t level, const Key& key, llvm::function_ref<Values()> compute) {
  if (const Values* known = find(key)) return *known;
  const auto firstInner = scopes_.begin() + static_cast<ptrdiff_t>(level) + 1;
  std::vector<Scope> inner(std::make_move_iterator(firstInner), std::make_move_iterator(scopes_.end()));
  scopes_.resize(level + 1);
  // An instruction, not a place in a block: `compute` may split blocks.
  llvm::Instruction* resume = &*builder_->GetInsertPoint();
  if (!inner.empty()) builder_->SetInsertPoint(inner.front().entry);
  Values values = compute();
  scopes_.back().known[key] = values;
  if (!inner.empty()) builder_->SetInsertPoint(resume);
  llvm::move(inner, std::back_inserter(scopes_));
  return values;
}

}  // namespace warpweld::cpu
