#include <format>
#include <queue>

#include "compiler/ir/graph.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/slab.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

/// A value larger than this takes much of the last-level cache. Slabs small enough for L2 are no faster.
constexpr int64_t largeBytes = 8 << 20;
constexpr int64_t slabBytes = 3 << 20;
/// Every slab reads the weights again, and has kernels of its own to compile.
constexpr int64_t maxWeightBytes = 512 << 10;
constexpr int64_t maxSlabs = 16;
constexpr int maxContractions = 3;
constexpr size_t maxOps = 96;
/// The most work that tiling may cause, relative to none. A conv's window makes neighbouring slabs overlap.
constexpr double maxOverlap = 1.12;

/// Whether a conv or matmul does so little work for each element that it is memory-bound.
bool isLight(mlir::Operation* op) {
  const auto right = ww::shapeOf(op->getOperand(1));
  // Tensors of 8 bits are small enough as they are.
  if (!isFloat(ww::dataType(op->getResult(0)))) return false;
  if (isConstant(op->getOperand(1)) && ww::bytesOf(sourceOf(op->getOperand(1))) > maxWeightBytes)
    return false;
  constexpr int64_t fewChannels = 4;
  return mlir::isa<ww::MatmulOp>(op) || right[1] <= fewChannels || termsOf(op).fixed() == right[1];
}

/// The axis along which `op`'s users slice its result, if they are all in the chain and agree.
std::optional<int64_t> axisAskedOf(mlir::Operation* op, const Chain& chain) {
  std::optional<int64_t> asked;
  for (mlir::OpOperand& use : op->getUses()) {
    const auto* user = chain.find(use.getOwner());
    if (user == chain.end()) return std::nullopt;
    // The chain goes on through a contraction only for the sake of a large input.
    if (isContraction(user->first) && (use.getOperandNumber() != 0 || ww::bytesOf(use.get()) <= largeBytes))
      return std::nullopt;
    const std::optional<int64_t> axis = operandAxis(use, user->second);
    if (axis == noAxis || (asked && asked != axis)) return std::nullopt;
    asked = axis;
  }
  return asked;
}

Chain growChain(mlir::Operation* root, int64_t axis) {
  auto earlier = [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); };
  std::priority_queue<mlir::Operation*, std::vector<mlir::Operation*>, decltype(earlier)> waiting(earlier,
                                                                                                  {root});
  Chain chain;
  int contractions = 0;
  while (!waiting.empty() && chain.size() < maxOps) {
    mlir::Operation* op = waiting.top();
    waiting.pop();
    const std::optional<int64_t> asked = op == root ? axis : axisAskedOf(op, chain);
    if (!asked || chain.contains(op) || op->getNumOperands() == 0 || ww::sizeOf(op->getOperand(0)) == 0 ||
        !operandAxis(op->getOpOperand(0), *asked))
      continue;
    if (isContraction(op) && (!isLight(op) || ++contractions > maxContractions)) continue;
    chain[op] = *asked;
    for (const mlir::Value operand : op->getOperands()) {
      if (operand.getDefiningOp() != nullptr) waiting.push(operand.getDefiningOp());
    }
  }
  // Drop the ops before the chain's first contraction: they fuse into the epilogue of an untiled one.
  llvm::DenseSet<mlir::Operation*> needed;
  for (const auto& [op, unused] : llvm::reverse(chain)) {
    auto isNeeded = [&](mlir::Value operand) { return needed.contains(operand.getDefiningOp()); };
    if (isContraction(op) || llvm::any_of(op->getOperands(), isNeeded)) needed.insert(op);
  }
  chain.remove_if([&](const auto& entry) { return !needed.contains(entry.first); });
  return chain;
}

/// The bytes of the largest value that passes from one of the chain's contractions to another.
int64_t largestLink(const Chain& chain) {
  int64_t bytes = 0;
  for (const auto& [op, axis] : chain) {
    if (isContraction(op) && chain.contains(op->getOperand(0).getDefiningOp()))
      bytes = std::max(bytes, ww::bytesOf(op->getOperand(0)));
  }
  return bytes;
}

/// The work of a middle slab, relative to its share of the untiled chain.
double overlapOf(const Chain& chain, int64_t slabs) {
  const int64_t extent = ww::shapeOf(chain.front().first->getResult(0))[chain.front().second];
  const int64_t thickness = extent / slabs;
  const auto spans = spansFor(chain, {thickness * (slabs / 2), thickness * (slabs / 2 + 1)});
  double whole = 0;
  double tiled = 0;
  for (const auto& [op, axis] : chain) {
    if (!isContraction(op)) continue;
    const auto work = static_cast<double>(ww::sizeOf(op->getResult(0)) * termsOf(op).fixed());
    const Span span = spans.lookup(op);
    whole += work * static_cast<double>(thickness) / static_cast<double>(extent);
    tiled += work * static_cast<double>(span.end - span.begin) /
             static_cast<double>(ww::shapeOf(op->getResult(0))[axis]);
  }
  return tiled / whole;
}

struct Tiling {
  Chain chain;
  int64_t slabs = 1;
};

/// Tiles along the outermost axis that gives enough slabs, or else along the one that gives most.
Tiling chooseTiling(mlir::Operation* root) {
  Tiling best;
  for (const auto [axis, extent] : llvm::enumerate(ww::shapeOf(root->getResult(0)))) {
    Chain chain = extent > 1 ? growChain(root, static_cast<int64_t>(axis)) : Chain();
    const int64_t wanted = std::min(ceilDiv(largestLink(chain), slabBytes), maxSlabs);
    int64_t slabs = std::min(wanted, extent);
    while (slabs > 1 && overlapOf(chain, slabs) > maxOverlap) --slabs;
    if (slabs > best.slabs) best = {std::move(chain), slabs};
    if (best.slabs > 1 && 3 * best.slabs >= wanted) break;
  }
  return best;
}

void tile(const Tiling& tiling) {
  const auto [root, axis] = tiling.chain.front();
  const int64_t extent = ww::shapeOf(root->getResult(0))[axis];
  const int64_t length = ceilDiv(extent, tiling.slabs);
  mlir::OpBuilder builder(root);
  llvm::SmallVector<mlir::Value> parts;
  for (int64_t begin = 0; begin < extent; begin += length)
    parts.push_back(computeSlab(tiling.chain, {begin, std::min(begin + length, extent)}, builder));
  auto whole = builder.create<ww::ConcatOp>(root->getLoc(), root->getResult(0).getType(), parts,
                                            builder.getI64IntegerAttr(axis));
  whole->setAttr(storedAttribute, builder.getStringAttr("its slabs are written in place"));
  root->replaceAllUsesWith(whole);
}

}  // namespace

void tileChains(mlir::func::FuncOp function, Notes& notes) {
  // Each slab has ops of its own, so their number cannot follow a symbolic extent.
  if (ww::isSymbolic(function)) return;
  const auto ops = llvm::to_vector(llvm::make_pointer_range(function.front().without_terminator()));
  auto hasLargeInput = [](mlir::Operation* op) {
    return isContraction(op) && ww::bytesOf(op->getOperand(0)) > largeBytes;
  };
  if (llvm::none_of(ops, hasLargeInput)) return;
  llvm::DenseSet<mlir::Operation*> replaced;
  std::vector<Tiling> tilings;
  for (mlir::Operation* op : llvm::reverse(ops)) {
    // The root must be the last op of an epilogue, so skip an op whose only user is pointwise.
    const bool continues = op->hasOneUse() && op->user_begin()->hasTrait<ww::Pointwise>();
    if (replaced.contains(op) || isFree(op) || mlir::isa<ww::FusionOp>(op) || continues) continue;
    Tiling tiling = chooseTiling(op);
    if (tiling.slabs == 1) continue;
    replaced.insert_range(llvm::make_first_range(tiling.chain));
    const std::vector<std::string> nodes = ww::nodeNames(op);
    notes.push_back(std::format(
        "the kernels up to node \"{}\" run in {} slabs, so that the values between them stay in the cache",
        nodes.empty() ? "" : nodes.front(), tiling.slabs));
    tilings.push_back(std::move(tiling));
  }
  for (const Tiling& tiling : tilings) {
    tile(tiling);
    for (const auto& [op, axis] : tiling.chain) op->erase();
  }
}

}  // namespace warpweld::passes
