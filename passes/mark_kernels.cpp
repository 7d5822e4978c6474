#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include "compiler/ir/attention.hpp"
#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/ir/sampling_grids.hpp"
#include "compiler/ir/unrolled.hpp"
#include "passes/fusion_cost.hpp"
#include "passes/marked_kernels.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// Thinner products would waste most of a tile, and a few queries would leave a GPU idle.
constexpr int64_t leastSide = 8;
/// A score is summed in one run, and computed again for each tile of a value's elements.
constexpr int64_t longestQuery = 512;
constexpr int64_t longestValue = 128;

bool isWithin(const Extent& extent, int64_t most) {
  return extent.isConstant() && extent.fixed() >= leastSide && extent.fixed() <= most;
}

bool suitsOneKernel(ww::MatmulOp matmul, ww::Attention attention) {
  const Extents weights = ww::extentsOf(matmul.getLhs());
  return !ww::isEmpty(matmul) && !ww::mayFillWithZeros(matmul) && !ww::mayFillWithZeros(attention.scores) &&
         nominalSize(weights[weights.size() - 2]) >= leastSide && nominalSize(weights.back()) >= leastSide &&
         isWithin(ww::extentsOf(attention.scores.getLhs()).back(), longestQuery) &&
         isWithin(ww::extentsOf(matmul).back(), longestValue) &&
         !attention.scores->hasAttr(ww::attentionAttribute);
}

/// A larger batch has work enough for a launch of each step.
constexpr int64_t mostMembers = 256;
/// These bound a kernel's code: its ops, and a thread's work in the units of the cost model.
constexpr size_t mostUnrolledOps = 500;
constexpr double mostUnrolledWork = 3000;

bool isSmall(mlir::Value value) {
  const Extents extents = ww::extentsOf(value);
  if (extents.empty()) return true;
  const Extent each = extents.slice(1, extents.size()).product();
  return !ww::isEmpty(value) && each.isConstant() && each.fixed() <= ww::mostUnrolledElements &&
         nominalSize(extents.front()) <=
             (extents.size() > 2 || !extents.isConstant() ? mostMembers : ww::mostUnrolledElements);
}

bool canUnroll(mlir::Operation* op) {
  if (!needsKernel(op) || op->getNumResults() != 1 || mlir::isa<ww::FusionOp>(op) ||
      op->hasAttr(storedAttribute) || !isSmall(op->getResult(0)) || ww::mayFillWithZeros(op))
    return false;
  if (op->hasTrait<ww::Pointwise>()) return !decodesWeights(op);
  if (!llvm::all_of(op->getOperands(), isSmall)) return false;
  if (auto reduction = mlir::dyn_cast<ww::ReduceOp>(op)) {
    const Extent size = ww::countOf(reduction.getInput());
    return !llvm::is_contained(reduction.getAxes(), 0) ||
           (size.isConstant() && size.fixed() <= ww::mostUnrolledElements);
  }
  if (auto matmul = mlir::dyn_cast<ww::MatmulOp>(op)) {
    return !ww::isLayer(op) && ww::extentsOf(matmul.getLhs()).back().isConstant() &&
           llvm::all_of(op->getOperands(),
                        [](mlir::Value operand) { return ww::dataType(operand) == DataType::F32; });
  }
  return mlir::isa<ww::ConcatOp, ww::PadOp, ww::GatherOp>(op);
}

/// The sets of small ops that are joined by their values, and that no other kernel has to run in the middle
/// of.
std::vector<Group> smallGroups(mlir::func::FuncOp function) {
  // What a value waits for: the latest contraction, and how many kernels of small ops in a row.
  using Phase = std::pair<size_t, size_t>;
  llvm::DenseMap<mlir::Value, Phase> phases;
  llvm::EquivalenceClasses<mlir::Operation*> joined;
  Group small;
  size_t contractions = 0;
  size_t floor = 0;
  for (mlir::Operation& op : function.front().without_terminator()) {
    const bool isUnrolled = canUnroll(&op);
    Phase phase{floor, 0};
    for (const mlir::Value operand : op.getOperands()) {
      const mlir::Value source = sourceOf(operand);
      Phase after = phases.lookup(source);
      if (!isUnrolled && joined.contains(source.getDefiningOp())) ++after.second;
      phase = std::max(phase, after);
    }
    if (ww::definesSymbols(&op)) floor = contractions + 1;
    if ((isContraction(&op) && !isUnrolled) || ww::definesSymbols(&op)) phase = {++contractions, 0};
    for (const mlir::Value result : op.getResults()) phases[result] = phase;
    if (!isUnrolled) continue;
    joined.insert(small.emplace_back(&op));
    for (const mlir::Value operand : op.getOperands()) {
      const mlir::Value source = sourceOf(operand);
      if (joined.contains(source.getDefiningOp()) && phases[source] == phase)
        joined.unionSets(source.getDefiningOp(), &op);
    }
  }
  llvm::MapVector<mlir::Operation*, Group> groups;
  for (mlir::Operation* op : small) groups[joined.getLeaderValue(op)].push_back(op);
  const auto lists = llvm::make_second_range(groups);
  return {lists.begin(), lists.end()};
}

bool isBatch(mlir::Value value) {
  const Extent count = ww::countOf(value);
  return !count.isConstant() || count.fixed() > ww::mostUnrolledElements;
}

double elementsEachThread(mlir::Value value) {
  const Extents extents = ww::extentsOf(value);
  return static_cast<double>(extents.slice(isBatch(value) ? 1 : 0, extents.size()).product().fixed());
}

/// How often `use` has its operand computed anew: a gather does for each index, and so does an op that reads
/// other members of the batch than its own. 0 if it shares the operand with other uses.
double repeatsThrough(mlir::OpOperand& use) {
  const mlir::Value result = use.getOwner()->getResult(0);
  const mlir::Value source = sourceOf(use.get());
  if (mlir::isa<ww::GatherOp>(use.getOwner()) && use.getOperandNumber() == 0)
    return elementsEachThread(result);
  const auto keepsMembers = [&](mlir::Operation* op) {
    return ww::rankOf(op->getResult(0)) > 0 &&
           ww::extentsOf(op->getResult(0)).front() == ww::extentsOf(source).front();
  };
  const bool isShared =
      !isBatch(source) || (keepsMembers(use.getOwner()) && llvm::all_of(viewsTo(use.get()), keepsMembers));
  return isShared ? 0 : elementsEachThread(result);
}

double unrolledWork(const Group& ops) {
  llvm::DenseMap<mlir::Operation*, double> shared;
  llvm::DenseMap<mlir::Operation*, double> repeated;
  double work = 0;
  for (mlir::Operation* op : llvm::reverse(ops)) {
    const double copies = std::max(shared.lookup(op), 1.0) + repeated.lookup(op);
    constexpr double workOfMatmul = 4;
    work += copies * elementsEachThread(op->getResult(0)) * (isContraction(op) ? workOfMatmul : workOf(op));
    for (mlir::OpOperand& use : op->getOpOperands()) {
      mlir::Operation* source = sourceOf(use.get()).getDefiningOp();
      shared[source] = std::max(shared[source], copies);
      repeated[source] += copies * repeatsThrough(use);
    }
  }
  return work;
}

/// Whether the ops would otherwise be several kernels, and fit into one.
bool gainsFromUnrolling(const Group& ops) {
  llvm::SmallPtrSet<mlir::Value, 16> buffers;
  for (mlir::Operation* op : ops) {
    for (const mlir::Value operand : op->getOperands()) {
      mlir::Operation* source = sourceOf(operand).getDefiningOp();
      if (!isFree(source) && !llvm::is_contained(ops, source)) buffers.insert(sourceOf(operand));
    }
  }
  const bool hasSteps = ops.size() > 1 && llvm::any_of(ops, llvm::IsaPred<ww::MatmulOp, ww::ConcatOp>);
  return hasSteps && buffers.size() <= maxOperands / 2 && unrolledWork(ops) <= mostUnrolledWork;
}

}  // namespace

void markKernels(mlir::func::FuncOp function, Notes& /*notes*/) {
  mlir::Builder builder(function.getContext());
  for (ww::MatmulOp matmul : function.front().getOps<ww::MatmulOp>()) {
    if (const std::optional<ww::Attention> attention = ww::matchAttention(matmul)) {
      if (suitsOneKernel(matmul, *attention)) matmul->setAttr(ww::attentionAttribute, builder.getUnitAttr());
    }
  }
  llvm::DenseSet<mlir::Operation*> taken;
  for (const ww::MatmulOp matmul : function.front().getOps<ww::MatmulOp>())
    taken.insert_range(prologueOf(matmul));
  for (const auto [number, group] : llvm::enumerate(smallGroups(function))) {
    const auto isTaken = [&](mlir::Operation* op) { return taken.contains(op); };
    if (group.size() > mostUnrolledOps || llvm::any_of(group, isTaken) || !gainsFromUnrolling(group))
      continue;
    for (mlir::Operation* op : group)
      op->setAttr(ww::unrolledAttribute, builder.getIndexAttr(static_cast<int64_t>(number)));
  }
}

Group prologueOf(ww::MatmulOp matmul) {
  if (Group samplers = markedSamplersOf(matmul); !samplers.empty()) return samplers;
  const auto attention = matmul->hasAttr(ww::attentionAttribute) ? ww::matchAttention(matmul) : std::nullopt;
  if (!attention) return {};
  Group ops{attention->scores};
  llvm::append_range(ops, attention->steps);
  llvm::append_range(ops, attention->softmax);
  llvm::erase_if(ops, isFree);
  return ops;
}

std::vector<Group> unrolledGroups(mlir::func::FuncOp function) {
  llvm::MapVector<mlir::Attribute, Group> groups;
  for (mlir::Operation& op : function.front()) {
    if (const mlir::Attribute number = op.getAttr(ww::unrolledAttribute)) groups[number].push_back(&op);
  }
  const auto lists = llvm::make_second_range(groups);
  return {lists.begin(), lists.end()};
}

}  // namespace warpweld::passes
