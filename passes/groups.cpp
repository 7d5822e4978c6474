#include "passes/groups.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include <queue>

#include <warpweld/error.hpp>

#include "compiler/ir/data_sizes.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// Builds the fusion for one group at the end of the function. `replaced` maps the original values to the
/// results of the fusions built so far.
class Outliner {
 public:
  Outliner(mlir::IRMapping& replaced, mlir::OpBuilder& builder)
      : replaced_(&replaced), outer_(&builder), inner_(builder.getContext()) {
    inner_.setInsertionPointToEnd(&body_.emplaceBlock());
  }

  void outline(const Group& group, const llvm::DenseSet<mlir::Value>& stored) {
    llvm::SmallVector<mlir::Value> results;
    for (mlir::Operation* op : group) {
      clone(op);
      llvm::copy_if(op->getResults(), std::back_inserter(results),
                    [&](mlir::Value result) { return stored.contains(result); });
    }
    if (results.empty()) results.push_back(group.back()->getResult(0));
    const mlir::Location unknown = outer_->getUnknownLoc();
    inner_.create<ww::YieldOp>(
        unknown, llvm::map_to_vector(results, [&](mlir::Value result) { return inside_.lookup(result); }));
    auto fusion = outer_->create<ww::FusionOp>(unknown, mlir::ValueRange(results).getTypes(), operands_,
                                               mlir::ArrayAttr());
    fusion.getRegion().takeBody(body_);
    replaced_->map(results, fusion.getResults());
  }

 private:
  void clone(mlir::Operation* op) {
    for (const mlir::Value operand : op->getOperands()) {
      if (inside_.contains(operand)) continue;
      if (isFree(operand.getDefiningOp())) {
        clone(operand.getDefiningOp());
      } else {
        operands_.push_back(replaced_->lookupOrDefault(operand));
        inside_.map(operand, body_.front().addArgument(operand.getType(), outer_->getUnknownLoc()));
      }
    }
    inner_.clone(*op, inside_);
  }

  mlir::IRMapping* replaced_;
  mlir::OpBuilder* outer_;
  mlir::OpBuilder inner_;
  mlir::Region body_;
  mlir::IRMapping inside_;
  llvm::SmallVector<mlir::Value> operands_;
};

llvm::DenseMap<mlir::Operation*, size_t> ownersOf(const std::vector<Group>& groups) {
  llvm::DenseMap<mlir::Operation*, size_t> owners;
  for (const auto [number, group] : llvm::enumerate(groups)) {
    for (mlir::Operation* op : group) owners[op] = number;
  }
  return owners;
}

bool isBefore(mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); }

}  // namespace

bool needsKernel(mlir::Operation* op) {
  return !isFree(op) && !mlir::isa<ww::ConstantOp, mlir::func::ReturnOp>(op);
}

std::vector<size_t> runningOrder(const std::vector<Group>& groups) {
  const auto owners = ownersOf(groups);
  std::vector<llvm::SmallVector<size_t>> users(groups.size());
  std::vector<size_t> waiting(groups.size());
  std::vector<mlir::Operation*> last;
  for (const auto [number, group] : llvm::enumerate(groups)) {
    last.push_back(*llvm::max_element(group, isBefore));
    for (mlir::Operation* op : group) {
      for (const mlir::Value operand : op->getOperands()) {
        const auto owner = owners.find(sourceOf(operand).getDefiningOp());
        if (owner == owners.end() || owner->second == number) continue;
        users[owner->second].push_back(number);
        ++waiting[number];
      }
    }
  }
  // A group waits for the symbols that are defined before it.
  auto byPosition = llvm::to_vector(llvm::seq(groups.size()));
  llvm::sort(byPosition, [&](size_t a, size_t b) { return isBefore(last[a], last[b]); });
  std::optional<size_t> definer;
  for (const size_t number : byPosition) {
    if (definer) {
      users[*definer].push_back(number);
      ++waiting[number];
    }
    if (ww::definesSymbols(last[number])) definer = number;
  }
  auto later = [&](size_t a, size_t b) { return isBefore(last[b], last[a]); };
  std::priority_queue<size_t, std::vector<size_t>, decltype(later)> ready(later);
  for (size_t number = 0; number < groups.size(); ++number) {
    if (waiting[number] == 0) ready.push(number);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t user : users[order.back()]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  if (order.size() != groups.size()) throw Error(ErrorKind::Internal, "fusion made a cycle");
  return order;
}

void outlineGroups(mlir::func::FuncOp function, std::vector<Group> groups) {
  const std::vector<size_t> order = runningOrder(groups);
  const auto owners = ownersOf(groups);
  for (Group& group : groups) llvm::sort(group, isBefore);
  mlir::Operation* end = function.front().getTerminator();
  llvm::DenseSet<mlir::Value> stored(llvm::from_range, end->getOperands());
  for (const auto [op, owner] : owners) {
    for (const mlir::Value operand : op->getOperands()) {
      const mlir::Value source = sourceOf(operand);
      if (owners.lookup(source.getDefiningOp()) != owner) stored.insert(source);
    }
  }

  const auto old = llvm::to_vector(llvm::make_pointer_range(function.front().without_terminator()));
  mlir::IRMapping replaced;
  mlir::OpBuilder builder(end);
  for (const size_t number : order) {
    if (mlir::isa<ww::FusionOp>(groups[number].front()))
      builder.clone(*groups[number].front(), replaced);
    else
      Outliner(replaced, builder).outline(groups[number], stored);
  }
  for (mlir::OpOperand& use : end->getOpOperands()) use.set(replaced.lookupOrDefault(use.get()));
  for (mlir::Operation* op : llvm::reverse(old)) {
    if (op->use_empty()) op->erase();
  }
}

}  // namespace warpweld::passes
