#include "codegen/cpu/schedule/tables.hpp"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/schedule/cost.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

constexpr int64_t maxRowElements = 1 << 17;
/// Lets a window of two vectors be loaded at any element.
constexpr int64_t rowPadding = 32;
/// How many elements of a row can be computed in the time of one that a lane fetches for itself.
constexpr int64_t gatherPenalty = 4;

class InvariantTables {
 public:
  InvariantTables(kernel::Kernel& kernel, Expr slot, llvm::ArrayRef<Expr> outer)
      : kernel_(&kernel), slot_(slot), outer_(outer) {}

  Stores take(Stores& stores) {
    const std::vector<Expr> nodes = hotNodes(rootsOf(stores));
    for (const Expr node : nodes) {
      auto isFetched = [&](Expr operand) { return fetched_.contains(operand); };
      if (node.op() == Op::Load || llvm::any_of(node.operands(), isFetched)) fetched_.insert(node);
      auto isLate = [&](Expr operand) { return late_.contains(operand); };
      if ((laneOf(node) && followsData(node, laneOf(node))) || llvm::any_of(node.operands(), isLate))
        late_.insert(node);
    }
    for (const Expr node : nodes) {
      if (isInvariant(node)) continue;
      if (node.op() == Op::Affine)
        takeTerms(node);
      else if (node.op() == Op::Load || node.op() == Op::Prefetch)
        takeAddress(node.operand(node.op() == Op::Load ? 0 : 1));
      else
        llvm::for_each(node.operands().drop_back(node.op() == Op::Likely ? 1 : 0),
                       [&](Expr operand) { takeValue(operand); });
    }
    for (const kernel::Store& store : stores) takeValue(store.value);
    for (const auto& [value, load] : loads_) substitution_.set(value, load);
    for (const auto& [sum, parts] : sums_) substitution_.set(sum, substitution_(parts.first) + parts.second);
    stores = substituted(stores, std::move(substitution_));
    return fills_;
  }

 private:
  /// Whether it can be computed before the inner loops.
  bool isInvariant(Expr node) const {
    return !late_.contains(node) && llvm::all_of(node.variables(), [&](Expr variable) {
      return slot_.dependsOn(variable) || llvm::is_contained(outer_, variable);
    });
  }

  bool isWorthTable(Expr node) const {
    if (!isInvariant(node) || !laneOf(node) || !fetched_.contains(node)) return false;
    if (node.op() == Op::Load && strideOf(node.operand(0), laneOf(node)) == 1) return false;
    return node.type() != Type::Index || (node.range().low > INT32_MIN && node.range().high < INT32_MAX);
  }

  Expr table(Expr value) {
    Expr& load = loads_[value];
    if (!load) {
      const int buffer =
          kernel_->addBuffer(kernel::Buffer::Kind::Local, value.type(), slot_.range().high + 1);
      fills_.push_back({buffer, slot_, value});
      load = kernel::load(value.type(), buffer, slot_, outer_, value.range());
    }
    return load;
  }

  /// A comparison is quicker to make again than to load.
  void takeValue(Expr value) {
    if (!isWorthTable(value)) return;
    if (value.type() == Type::Bool && value.op() != Op::Load)
      llvm::for_each(value.operands(), [&](Expr operand) { takeValue(operand); });
    else
      table(value);
  }

  void takeAddress(Expr index) {
    if (index.op() == Op::Affine)
      takeTerms(index);
    else
      takeValue(index);
  }

  /// The terms of an address that differ from lane to lane go into one table.
  void takeTerms(Expr sum) {
    kernel::Sum invariant;
    for (const auto [operand, coefficient] : llvm::zip(sum.operands(), sum.coefficients())) {
      if (isInvariant(operand) && laneOf(operand) && fetched_.contains(operand))
        invariant.add(operand, coefficient);
    }
    const Expr part = invariant.build(sum.context());
    fetched_.insert(part);
    if (isWorthTable(part) && part == sum)
      table(part);
    else if (isWorthTable(part))
      sums_[sum] = {sum - part, table(part)};
  }

  kernel::Kernel* kernel_;
  Expr slot_;
  llvm::ArrayRef<Expr> outer_;
  /// The nodes that come from memory. The others are a few operations on loop counters.
  std::set<Expr, kernel::ById> fetched_;
  /// The nodes that come from a load that follows data.
  std::set<Expr, kernel::ById> late_;
  std::map<Expr, Expr, kernel::ById> loads_;
  /// Each sum that lost terms: what remains, and the load of those.
  std::map<Expr, std::pair<Expr, Expr>, kernel::ById> sums_;
  kernel::Substitution substitution_;
  Stores fills_;
};

}  // namespace

bool followsData(Expr node, Expr variable) {
  if (node.op() != Op::Load || strideOf(node.operand(0), variable)) return false;
  return llvm::any_of(kernel::reachable(node.operand(0)), [&](Expr part) {
    return part.op() == Op::Cast && part.type() == Type::Index && part.dependsOn(variable);
  });
}

std::vector<RowTable> tabulateLookups(kernel::Kernel& kernel, Stores& stores, Expr along,
                                      llvm::ArrayRef<Expr> outer) {
  std::map<Expr, int64_t, kernel::ById> reads;
  for (const Expr node : kernel::reachable(rootsOf(stores))) {
    if (node.op() != Op::Lookup || !along || !node.operand(2).dependsOn(along)) continue;
    int64_t count = along.extent();
    for (const Expr variable : node.operand(2).variables()) {
      if (variable != along && !llvm::is_contained(outer, variable)) count *= variable.extent();
    }
    reads[node.operand(0)] += count;
  }

  std::vector<RowTable> tables;
  std::map<Expr, int, kernel::ById> buffers;
  auto replace = [&](Expr node) {
    if (node.op() != Op::Lookup) return node;
    const Expr row = node.operand(0);
    const Expr variable = node.operand(1);
    size_t level = 0;
    for (const Expr other : row.variables()) {
      if (other != variable) level = std::max<size_t>(level, llvm::find(outer, other) - outer.begin() + 1);
    }
    const bool pays =
        variable.extent() <= std::min(maxRowElements, gatherPenalty * reads[row]) && level <= outer.size();
    if (!pays) return kernel::Substitution(variable, node.operand(2))(row);
    const auto [buffer, isNew] = buffers.try_emplace(row);
    if (isNew) {
      buffer->second =
          kernel.addBuffer(kernel::Buffer::Kind::Local, row.type(), variable.extent() + rowPadding);
      auto table = llvm::find_if(
          tables, [&](const RowTable& other) { return other.variable == variable && other.level == level; });
      if (table == tables.end()) table = tables.insert(table, {variable, level});
      table->stores.push_back({buffer->second, variable, row});
    }
    return kernel::load(row.type(), buffer->second, node.operand(2), outer.take_front(level));
  };
  stores = substituted(stores, kernel::Substitution(replace));
  return tables;
}

Stores tabulateInvariants(kernel::Kernel& kernel, Stores& stores, Expr slot, llvm::ArrayRef<Expr> outer) {
  return InvariantTables(kernel, slot, outer).take(stores);
}

}  // namespace warpweld::cpu
