#include "codegen/cpu/schedule/cost.hpp"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>

#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/linear.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

double cyclesOf(Expr node, bool isVector) {
  switch (node.op()) {
    // A loop whose trip count comes from the data cannot be vectorized, nor can its count differ by lane.
    case Op::Variable: return isVector && node.isCounted() ? HUGE_VAL : 0;
    case Op::Constant:
    case Op::Scalar:
    case Op::Bitcast: return 0;
    // An Affine is usually folded into an address.
    case Op::Affine: return 0.05;
    case Op::Div:
    case Op::Sqrt: return 5;
    case Op::Pow:
    case Op::Rem: return 40;
    case Op::Lookup: return 2;
    default: break;
  }
  if (isTranscendental(node.op())) return 12;
  return isVector ? 0.7 : 0.4;
}

/// Whether `node` is computed in a counted loop: one whose trip count comes from the data.
bool isInCountedLoop(Expr node) {
  return llvm::any_of(node.variables(), [](Expr variable) { return variable.isCounted(); });
}

/// Whether a counted loop keeps a cache line for each lane, and all of those lines fall into one set of the
/// first-level cache.
bool crowdsCacheSet(Expr node, Expr along) {
  if (node.op() != Op::Load || !along || !isInCountedLoop(node)) return false;
  const int64_t strideBytes = strideOf(node.operand(0), along).value_or(0) * bitsOf(node.type()) / 8;
  return strideBytes != 0 && strideBytes % 4096 == 0;
}

}  // namespace

std::vector<Expr> hotNodes(llvm::ArrayRef<Expr> roots) {
  llvm::DenseSet<const kernel::Node*> hot;
  for (const Expr root : roots) hot.insert(root.node());
  std::vector<Expr> nodes = kernel::reachable(roots);
  for (const Expr node : llvm::reverse(nodes)) {
    if (!hot.contains(node.node())) continue;
    for (const Expr operand : node.operands().drop_back(node.op() == Op::Likely ? 1 : 0))
      hot.insert(operand.node());
  }
  llvm::erase_if(nodes, [&](Expr node) { return !hot.contains(node.node()); });
  return nodes;
}

CostModel::CostModel(const kernel::Kernel& kernel, const Machine& machine, const kernel::Stage& stage,
                     Expr along)
    : kernel_(&kernel), machine_(&machine), stageVariables_(stage.variables), vectorized_{along} {
  int bits = 8;
  for (const Expr node : kernel::reachable(rootsOf(stage))) {
    const bool isAddress = node.op() == Op::Affine || node.op() == Op::Variable || isScaled(node);
    // A 64-bit integer is usually converted to an index, so it counts as 32 bits.
    if (!isAddress && !node.variables().empty())
      bits = std::max(bits, node.type() == Type::F64 ? 64 : std::min(bitsOf(node.type()), 32));
  }
  lanes_ = std::min(8 * machine.vectorBytes / bits, 32);
  constexpr int64_t cacheWays = 8;
  if (llvm::any_of(kernel::reachable(rootsOf(stage)), [&](Expr node) { return crowdsCacheSet(node, along); }))
    lanes_ = std::min(lanes_, cacheWays);
  addNodes(rootsOf(stage));
  for (const kernel::Store& store : stage.stores) {
    items_.push_back({{stage.variables.begin(), stage.variables.end()},
                      tuning::storeCycles + accessCycles(store.index, store.value.type())});
  }
}

CostModel::CostModel(const CostModel& outer, llvm::ArrayRef<Expr> roots, Expr along)
    : kernel_(outer.kernel_),
      machine_(outer.machine_),
      stageVariables_(outer.stageVariables_),
      lanes_(outer.lanes_),
      vectorized_{along} {
  addNodes(roots);
}

void CostModel::addNodes(llvm::ArrayRef<Expr> roots) {
  const std::vector<Expr> nodes = hotNodes(roots);
  for (const Expr node : llvm::reverse(nodes)) {
    if ((node.op() == Op::Reduce || node.op() == Op::Lookup) &&
        !vectorVariableOf(node.op() == Op::Lookup ? node.operand(0) : node))
      chooseInnerVariable(node);
  }
  for (const Expr node : nodes) {
    Item item{llvm::SmallVector<Expr, 4>(node.variables()),
              cyclesOf(node, static_cast<bool>(vectorVariableOf(node)))};
    if (node.op() == Op::Load) {
      item.cycles = accessCycles(node.operand(0), node.type());
      item.isPlainLoad = item.cycles <= 1 && llvm::all_of(item.variables, [&](Expr variable) {
                           return llvm::is_contained(stageVariables_, variable);
                         });
    } else if (node.op() == Op::Reduce) {
      const kernel::Reduction reduction = reductionOf(node);
      if (llvm::any_of(reduction.variables,
                       [&](Expr variable) { return llvm::is_contained(vectorized_, variable); })) {
        items_.push_back({item.variables, tuning::combineLanesCycles});
      }
      item.variables.append(reduction.variables);
      item.cycles = static_cast<double>(reduction.terms.size());
    }
    // Work in a counted loop is repeated for every element of the stage, even where it does not vary.
    if (isInCountedLoop(node)) {
      for (const Expr variable : stageVariables_) {
        if (!node.dependsOn(variable)) item.variables.push_back(variable);
      }
    }
    items_.push_back(std::move(item));
  }
}

void CostModel::chooseInnerVariable(Expr binder) {
  if (binder.op() == Op::Lookup) return vectorized_.push_back(binder.operand(1));
  const kernel::Reduction reduction = reductionOf(binder);
  double outerTrips = 1;
  for (const Expr variable : binder.variables()) outerTrips *= trips(variable);
  Expr best;
  double lowest = CostModel(*this, reduction.terms, {}).ideal();
  for (const Expr variable : llvm::reverse(reduction.variables)) {
    const double cycles =
        CostModel(*this, reduction.terms, variable).ideal() + outerTrips * tuning::combineLanesCycles / 2;
    if (cycles >= lowest) continue;
    best = variable;
    lowest = cycles;
  }
  if (best) vectorized_.push_back(best);
}

Expr CostModel::vectorVariableOf(Expr node) const {
  const auto* found =
      llvm::find_if(vectorized_, [&](Expr variable) { return variable && node.dependsOn(variable); });
  return found == vectorized_.end() ? Expr() : *found;
}

LaneIndex CostModel::probe(Expr index, Type type, Expr variable) const {
  const int64_t lanes = variable.isSymbolic() ? lanes_ : std::min(lanes_, variable.extent());
  const int64_t middle = variable.nominal() / lanes / 2 * lanes;
  return analyzeLanes(kernel::Substitution(variable, index.context().lane(lanes) + middle)(index), type,
                      *kernel_, *machine_);
}

double CostModel::accessCycles(Expr index, Type type) const {
  const Expr variable = vectorVariableOf(index);
  if (!variable) return 0.5;
  LaneIndex lanes =
      strideOf(index, variable) == 1 ? LaneIndex{LaneIndex::Kind::Contiguous} : probe(index, type, variable);
  // The emitter gathers at a symbolic stride, at about the cost of a constant one.
  if (index.isSymbolic() && lanes.kind == LaneIndex::Kind::Scattered && symbolicStrideOf(index, variable))
    lanes.kind = LaneIndex::Kind::Strided;
  const auto count = static_cast<double>(lanes.lanes);
  switch (lanes.kind) {
    case LaneIndex::Kind::Scalar: return 1;
    // Without masks, a part of a vector moves in pieces whose lengths are powers of two.
    case LaneIndex::Kind::Contiguous:
      return machine_->hasMasks || variable.isSymbolic()
                 ? 1
                 : std::popcount(static_cast<uint64_t>(std::min(variable.extent(), lanes_)));
    case LaneIndex::Kind::Pattern:
    case LaneIndex::Kind::Window: return 1.5 + static_cast<double>(lanes.span) / count;
    // Lanes that are sure to lie far apart share no cache line.
    case LaneIndex::Kind::Scattered:
      return (std::abs(kernel::Linear(index).coefficientOf(variable).nominal()) >= lanes_ ? 1.5 : 0.75) *
             count;
    case LaneIndex::Kind::Strided: break;
  }
  // A counted loop walks along each lane's row, so its cache lines stay near, and neighbours load together.
  if (isInCountedLoop(index)) return 0.5 * count;
  const bool transposes = llvm::any_of(
      stageVariables_, [&](Expr other) { return !other.isSymbolic() && strideOf(index, other) == 1; });
  return transposes ? 1 + count / 3 : 1.5 * count;
}

double CostModel::trips(Expr variable) const {
  if (variable.isSymbolic()) {
    const auto length = static_cast<double>(std::max(variable.nominal(), tuning::shortestSymbolicLoop));
    if (!llvm::is_contained(vectorized_, variable)) return length;
    // The last vector is half used on average, and a loop that fills none runs as scalar code.
    const double vectors = length / static_cast<double>(lanes_);
    return vectors < 0.5 ? length : vectors + 0.5;
  }
  return static_cast<double>(llvm::is_contained(vectorized_, variable) ? ceilDiv(variable.extent(), lanes_)
                                                                       : variable.extent());
}

double CostModel::ideal() const {
  double total = 0;
  for (const Item& item : items_) {
    double cycles = item.cycles;
    for (const Expr variable : item.variables) cycles *= trips(variable);
    total += cycles;
  }
  return total;
}

double CostModel::inOrder(llvm::ArrayRef<Expr> order, size_t depth) const {
  double total = 0;
  for (const Item& item : items_) {
    if (item.isPlainLoad) continue;
    double cycles = item.cycles;
    size_t level = depth;
    for (const Expr variable : item.variables) {
      const auto* place = llvm::find(order, variable);
      if (place == order.end())
        cycles *= trips(variable);
      else
        level = std::max<size_t>(level, place - order.begin() + 1);
    }
    for (const Expr variable : order.take_front(level)) cycles *= trips(variable);
    total += cycles;
  }
  return total;
}

}  // namespace warpweld::cpu
