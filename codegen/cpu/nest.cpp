#include "codegen/cpu/nest.hpp"

#include <llvm/ADT/STLExtras.h>

namespace warpweld::cpu {

Block loops(llvm::ArrayRef<kernel::Expr> variables, Block body) {
  for (const kernel::Expr variable : llvm::reverse(variables)) {
    if (variable.isConstant()) continue;
    Statement loop{.kind = Statement::Kind::Loop, .head = variable, .body = std::move(body)};
    body = {};
    body.push_back(std::move(loop));
  }
  return body;
}

Block when(kernel::Expr condition, Block body) {
  if (condition.isConstant()) return condition.integer() != 0 ? std::move(body) : Block();
  Block block;
  block.push_back({.kind = Statement::Kind::If, .head = condition, .body = std::move(body)});
  return block;
}

Block stores(llvm::ArrayRef<kernel::Store> list) {
  Block block;
  for (const kernel::Store& store : list) block.push_back({.store = store});
  return block;
}

void append(Block& block, Block more) { llvm::move(more, std::back_inserter(block)); }

std::vector<kernel::Expr> rootsOf(const Block& block) {
  std::vector<kernel::Expr> roots;
  for (const Statement& statement : block) {
    if (statement.kind == Statement::Kind::Store) {
      roots.insert(roots.end(), {statement.store.index, statement.store.value});
    } else {
      roots.push_back(statement.head);
      llvm::append_range(roots, rootsOf(statement.body));
    }
  }
  return roots;
}

void rewrite(Block& block, kernel::Substitution& substitution) {
  for (Statement& statement : block) {
    if (statement.kind == Statement::Kind::Store) {
      statement.store.index = substitution(statement.store.index);
      statement.store.value = substitution(statement.store.value);
    } else {
      statement.head = substitution(statement.head);
      rewrite(statement.body, substitution);
    }
  }
}

}  // namespace warpweld::cpu
