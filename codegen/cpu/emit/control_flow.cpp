// Loops and branches. The builder always inserts before some instruction, and each of these splits the block
// there. So one can also be emitted ahead of a loop that is still being filled.

#include <llvm/IR/MDBuilder.h>

#include "codegen/cpu/emit/function.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using llvm::BasicBlock;
using llvm::Value;

/// An empty block `inner`, between the code before the builder's insertion point and the rest. Neither
/// `before` nor `inner` has a terminator yet.
struct Split {
  BasicBlock* before;
  BasicBlock* inner;
  BasicBlock* rest;
  llvm::Instruction* resume;
};

Split splitAt(const VectorBuilder& builder) {
  llvm::Instruction* resume = &*builder.GetInsertPoint();
  BasicBlock* before = resume->getParent();
  BasicBlock* rest = before->splitBasicBlock(resume);
  before->getTerminator()->eraseFromParent();
  return {before, BasicBlock::Create(builder.getContext(), "", before->getParent(), rest), rest, resume};
}

}  // namespace

FunctionEmitter::Bounds FunctionEmitter::boundsOf(Expr variable) {
  if (variable.operands().empty())
    return {.end = builder_.index(variable.extent()), .mostValues = variable.extent()};
  const Expr count = variable.operand(0);
  return {.end = valueOf(count),
          .mostValues = variable.range().high + 1,
          .mayBeEmpty = count.range().low <= 0,
          .isSymbolic = count.isSymbolic()};
}

Values FunctionEmitter::emitLoops(llvm::ArrayRef<Expr> variables, const Values& initial, LoopBody body) {
  if (variables.empty()) return body(initial);
  return emitLoop(variables.front(), boundsOf(variables.front()), initial,
                  [&](const Values& carried) { return emitLoops(variables.drop_front(), carried, body); });
}

/// The test is at the end, where a loop-carried value has one use, which lets LLVM update it in place.
Values FunctionEmitter::emitLoop(Expr variable, const Bounds& bounds, const Values& initial, LoopBody body) {
  Value* begin = bounds.begin != nullptr ? bounds.begin : builder_.index(0);
  const auto [before, header, rest, resume] = splitAt(builder_);
  builder_.SetInsertPoint(before);
  Value* runs = bounds.mayBeEmpty ? builder_.CreateICmpSLT(begin, bounds.end) : builder_.getTrue();
  const bool isSure = runs == builder_.getTrue();
  llvm::BranchInst* entry = isSure ? builder_.CreateBr(header) : builder_.CreateCondBr(runs, header, rest);
  builder_.SetInsertPoint(header);
  Values carried;
  for (const Value* value : initial) carried.push_back(builder_.CreatePHI(value->getType(), 2));
  Value* counter = builder_.CreatePHI(begin->getType(), 2);
  llvm::BranchInst* latch = builder_.CreateCondBr(builder_.getTrue(), header, rest);

  builder_.SetInsertPoint(latch);
  scopes_.open(entry, variable, counter);
  Values results = body(carried);
  scopes_.close();
  Value* next =
      builder_.CreateAdd(counter, builder_.index(bounds.step), "", false, /*HasNSW=*/bounds.mayBeEmpty);
  latch->setCondition(bounds.mayBeEmpty ? builder_.CreateICmpSLT(next, bounds.end)
                                        : builder_.CreateICmpNE(next, bounds.end));

  const auto join = [&](Value* phi, Value* first, Value* later) {
    llvm::cast<llvm::PHINode>(phi)->addIncoming(first, entry->getParent());
    llvm::cast<llvm::PHINode>(phi)->addIncoming(later, latch->getParent());
    return phi;
  };
  join(counter, begin, next);
  builder_.SetInsertPoint(resume);
  for (const auto [phi, first, result] : llvm::zip_equal(carried, initial, results)) {
    join(phi, first, result);
    if (!isSure) result = join(builder_.CreatePHI(first->getType(), 2), first, result);
  }
  return results;
}

std::pair<llvm::BranchInst*, BasicBlock*> FunctionEmitter::emitBranch(Value* condition, bool isRare,
                                                                      llvm::function_ref<void()> body) {
  const auto [before, inner, rest, resume] = splitAt(builder_);
  builder_.SetInsertPoint(before);
  llvm::BranchInst* entry =
      isRare ? builder_.CreateCondBr(condition, rest, inner,
                                     llvm::MDBuilder(builder_.getContext()).createBranchWeights(2000, 1))
             : builder_.CreateCondBr(condition, inner, rest);
  llvm::BranchInst* exit = llvm::BranchInst::Create(rest, inner);
  builder_.SetInsertPoint(exit);
  scopes_.open(entry, {}, nullptr);
  body();
  scopes_.close();
  builder_.SetInsertPoint(resume);
  return {entry, exit->getParent()};
}

Value* FunctionEmitter::unless(Expr condition, Value* result, llvm::function_ref<Value*()> otherwise) {
  Value* other = nullptr;
  const auto [entry, end] = emitBranch(builder_.all(valueOf(condition), lanesOf(condition)), /*isRare=*/true,
                                       [&] { other = otherwise(); });
  llvm::PHINode* either = builder_.CreatePHI(result->getType(), 2);
  either->addIncoming(result, entry->getParent());
  either->addIncoming(other, end);
  return either;
}

}  // namespace warpweld::cpu
