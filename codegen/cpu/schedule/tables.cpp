#include "codegen/cpu/schedule/tables.hpp"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/tuning.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

/// Spare elements at the end of a table, so that two whole vectors can be loaded from any position.
constexpr int64_t rowPadding = 32;

/// Where a row of `length` begins in its table, which holds each of `rows` if that is set.
Expr rowStart(kernel::Context& context, const Extent& length, Expr rows) {
  return rows ? rows * roundUp(length, tuning::floatsPerCacheLine) : context.index(0);
}

/// Adds a table for one row of `length`, or for each of `rows` if that is set.
int addRows(kernel::Kernel& kernel, Type type, const Extent& length, Expr rows) {
  const Extent elements = rows ? rows.length() * roundUp(length, tuning::floatsPerCacheLine) : length;
  const int buffer = kernel.addBuffer(kernel::Buffer::Kind::Local, type, elements + rowPadding);
  kernel.buffers[buffer].spare = rowPadding;
  return buffer;
}

/// Hoists loop-invariant values into tables. A value qualifies if it depends on `key`, and otherwise only on
/// `outer`, `extras` and the variables of `slot`. Its table is indexed by `slot` and by the extras that the
/// value depends on.
class InvariantTables {
 public:
  InvariantTables(kernel::Kernel& kernel, Expr key, Expr slot, llvm::ArrayRef<Expr> outer,
                  llvm::ArrayRef<Expr> extras = {})
      : kernel_(&kernel), key_(key), slot_(slot), outer_(outer), extras_(extras) {}

  Stores take(Stores& stores) {
    const std::vector<Expr> nodes = hotNodes(rootsOf(stores));
    for (const Expr node : nodes) {
      auto isFetched = [&](Expr operand) { return fetched_.contains(operand); };
      if (node.op() == Op::Load || llvm::any_of(node.operands(), isFetched)) fetched_.insert(node);
      auto isLate = [&](Expr operand) { return late_.contains(operand); };
      if (followsData(node, key_) || llvm::any_of(node.operands(), isLate)) late_.insert(node);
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
  /// Whether `node` can be computed before the inner loops.
  bool isInvariant(Expr node) const {
    return !late_.contains(node) && llvm::all_of(node.variables(), [&](Expr variable) {
      return slot_.dependsOn(variable) || llvm::is_contained(outer_, variable) ||
             llvm::is_contained(extras_, variable);
    });
  }

  bool isWorthTable(Expr node) const {
    if (!isInvariant(node) || !node.dependsOn(key_) || !fetched_.contains(node)) return false;
    if (node.op() == Op::Load && (!key_.isLane() || strideOf(node.operand(0), key_) == 1)) return false;
    return node.type() != Type::Index || (node.range().low > INT32_MIN && node.range().high < INT32_MAX);
  }

  Expr table(Expr value) {
    Expr& load = loads_[value];
    if (!load) {
      Expr slot = slot_;
      for (const Expr extra : extras_) {
        if (value.dependsOn(extra)) slot = slot * extra.extent() + extra;
      }
      const int buffer = kernel_->addBuffer(kernel::Buffer::Kind::Local, value.type(), slot.range().high + 1);
      fills_.push_back({buffer, slot, value});
      load = kernel::load(value.type(), buffer, slot, outer_, value.bounds());
    }
    return load;
  }

  /// Tabulates `value` if that pays. A vector of conditions is cheaper to recompute than to load, so its
  /// operands are tabulated instead. A scalar one is stored as a mask, which is loaded into all lanes at
  /// once.
  void takeValue(Expr value) {
    if (!isWorthTable(value)) return;
    if (value.type() != Type::Bool || value.op() == Op::Load) {
      table(value);
    } else if (key_.isLane()) {
      llvm::for_each(value.operands(), [&](Expr operand) { takeValue(operand); });
    } else {
      kernel::Context& context = value.context();
      loads_[value] = table(select(value, context.integer(Type::I32, -1), context.integer(Type::I32, 0))) < 0;
    }
  }

  void takeAddress(Expr index) {
    if (index.op() == Op::Affine)
      takeTerms(index);
    else
      takeValue(index);
  }

  /// Tabulates the invariant terms of an address together, as one partial sum.
  void takeTerms(Expr sum) {
    kernel::Sum invariant;
    for (const auto [operand, coefficient] : llvm::zip(sum.operands(), sum.coefficients())) {
      if (isInvariant(operand) && operand.dependsOn(key_) && fetched_.contains(operand))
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
  Expr key_;
  Expr slot_;
  llvm::ArrayRef<Expr> outer_;
  llvm::ArrayRef<Expr> extras_;
  /// The nodes that depend on a load. The others are cheap arithmetic on loop counters, and get no table.
  std::set<Expr, kernel::ById> fetched_;
  /// The nodes that depend on a load for which `followsData` holds.
  std::set<Expr, kernel::ById> late_;
  std::map<Expr, Expr, kernel::ById> loads_;
  /// For each partly tabulated sum: its remaining terms, and the load of the tabulated ones.
  std::map<Expr, std::pair<Expr, Expr>, kernel::ById> sums_;
  kernel::Substitution substitution_;
  Stores fills_;
};

/// See `tabulateReductions`. `enclosing` is the loops outside `rows`.
std::optional<RowTable> tabulateTerm(kernel::Kernel& kernel, Stores& stores, Expr along,
                                     llvm::ArrayRef<Expr> enclosing, Expr rows) {
  llvm::SmallVector<Expr> outer(enclosing);
  if (rows) outer.push_back(rows);
  if (outer.empty() || along.nominal() > tuning::maxRowElements) return std::nullopt;
  const std::vector<Expr> nodes = hotNodes(rootsOf(stores));
  for (const Expr node : nodes) {
    if (!isSharedByRow(node, outer)) continue;
    const kernel::Reduction reduction = reductionOf(node);
    const Expr variable = reduction.variables.front();
    if (reduction.variables.size() > 1 || variable.length() != along.length() || variable.isCounted())
      continue;
    const Expr term = reduction.terms.front();
    const Expr again = kernel::Substitution(variable, along)(term);
    if (!isFloat(term.type()) || !hasMathFunction(term, variable) || !llvm::is_contained(nodes, again))
      continue;
    const Expr start = rowStart(along.context(), along.length(), rows);
    const int buffer = addRows(kernel, term.type(), along.length(), rows);
    const Expr position = along.context().variable("x", along.length());
    const kernel::Store fill{buffer, start + position, kernel::Substitution(variable, position)(term)};
    kernel::Substitution reads(term, kernel::load(term.type(), buffer, start + variable, enclosing));
    reads.set(again, kernel::load(term.type(), buffer, start + along, enclosing));
    stores = substituted(stores, std::move(reads));
    return RowTable{position, enclosing.size(), {fill}, rows};
  }
  return std::nullopt;
}

}  // namespace

bool isSharedByRow(Expr node, llvm::ArrayRef<Expr> outer) {
  return node.op() == Op::Reduce &&
         llvm::all_of(node.variables(), [&](Expr variable) { return llvm::is_contained(outer, variable); });
}

bool followsData(Expr node, Expr variable) {
  if (node.op() != Op::Load || strideOf(node.operand(0), variable)) return false;
  return llvm::any_of(kernel::reachable(node.operand(0)), [&](Expr part) {
    return part.op() == Op::Cast && part.type() == Type::Index && part.dependsOn(variable);
  });
}

Stores inlineScalarLookups(Stores stores, Expr along) {
  return substituted(std::move(stores), kernel::Substitution([along](Expr node) {
                       if (node.op() != Op::Lookup || node.operand(2).dependsOn(along)) return node;
                       return kernel::Substitution(node.operand(1), node.operand(2))(node.operand(0));
                     }));
}

Stores lookUpNarrowRows(const CostModel& model, Stores stores, Expr along) {
  std::map<Expr, Expr, kernel::ById> positions;
  const auto widened = [&](Expr node) {
    if (node.op() != Op::Load || bitsOf(node.type()) >= 32 || isFloat(node.type()) ||
        node.type() == Type::Bool)
      return node;
    kernel::Sum index(node.operand(0));
    const auto varies = [&](const kernel::Sum::Term& term) { return term.value.dependsOn(along); };
    if (llvm::count_if(index.terms, varies) != 1) return node;
    const auto [picked, stride] = *llvm::find_if(index.terms, varies);
    if (model.probe(picked, Type::I32, along).kind != LaneIndex::Kind::Window) return node;
    const kernel::Bounds row = picked.bounds();
    Expr& position = positions[picked];
    if (!position) position = along.context().variable("x", row.high - row.low + 1);
    const Expr element = rebuild(node, node.operand(0) + (position + row.low - picked) * stride);
    return cast(node.type(), lookup(cast(Type::I32, element), position, picked - row.low));
  };
  return substituted(std::move(stores), kernel::Substitution(widened));
}

std::vector<RowTable> tabulateLookups(kernel::Kernel& kernel, Stores& stores, Expr along,
                                      llvm::ArrayRef<Expr> outer, Expr block) {
  std::map<Expr, int64_t, kernel::ById> reads;
  for (const Expr node : kernel::reachable(rootsOf(stores))) {
    if (node.op() != Op::Lookup || !along || !node.operand(2).dependsOn(along)) continue;
    int64_t count = along.nominal();
    for (const Expr variable : node.operand(2).variables()) {
      if (variable != along && !llvm::is_contained(outer, variable)) count *= variable.nominal();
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
        variable.nominal() <= std::min(tuning::maxRowElements, tuning::gatherPenalty * reads[row]) &&
        level <= outer.size();
    if (!pays) return kernel::Substitution(variable, node.operand(2))(row);
    const Expr rows = block && level == outer.size() ? block : Expr();
    if (rows) --level;
    const Expr start = rowStart(along.context(), variable.length(), rows);
    const auto [buffer, isNew] = buffers.try_emplace(row);
    if (isNew) {
      buffer->second = addRows(kernel, row.type(), variable.length(), rows);
      auto table = llvm::find_if(tables, [&](const RowTable& other) {
        return other.variable == variable && other.level == level && other.rows == rows;
      });
      if (table == tables.end()) table = tables.insert(table, {variable, level, {}, rows});
      table->stores.push_back({buffer->second, start + variable, row});
    }
    return kernel::load(row.type(), buffer->second, start + node.operand(2), outer.take_front(level));
  };
  stores = substituted(stores, kernel::Substitution(replace));
  return tables;
}

std::vector<RowTable> tabulateReductions(kernel::Kernel& kernel, Stores& stores, Expr along,
                                         llvm::ArrayRef<Expr> outer, Expr rows) {
  const llvm::ArrayRef<Expr> enclosing = outer.drop_back(rows ? 1 : 0);
  std::optional<RowTable> terms = tabulateTerm(kernel, stores, along, enclosing, rows);
  std::vector<RowTable> tables;
  kernel::Substitution loads;
  const auto takeReductionsOf = [&](Stores& readers) {
    for (const Expr node : hotNodes(rootsOf(readers))) {
      if (!rows || !isSharedByRow(node, outer) || !node.dependsOn(rows) || loads(node).op() != Op::Reduce)
        continue;
      const int buffer = kernel.addBuffer(kernel::Buffer::Kind::Local, node.type(), rows.range().high + 1);
      tables.push_back({.level = enclosing.size(), .stores = {{buffer, rows, loads(node)}}, .rows = rows});
      loads.set(node, kernel::load(node.type(), buffer, rows, enclosing));
    }
    readers = substituted(readers, loads);
  };
  if (terms) {
    takeReductionsOf(terms->stores);
    tables.push_back(*terms);
  }
  takeReductionsOf(stores);
  return tables;
}

Stores tabulateInvariants(kernel::Kernel& kernel, Stores& stores, Expr slot, llvm::ArrayRef<Expr> outer) {
  return InvariantTables(kernel, laneOf(slot), slot, outer).take(stores);
}

std::vector<RowTable> tabulatePoints(kernel::Kernel& kernel, Stores& stores, Expr point,
                                     llvm::ArrayRef<Expr> outer) {
  std::set<Expr, kernel::ById> sumVariables;
  for (const Expr node : hotNodes(rootsOf(stores))) {
    if (node.op() != Op::Reduce) continue;
    for (const Expr variable : reductionOf(node).variables) {
      const bool hasFixedTrips = variable.operands().empty();
      if (hasFixedTrips && variable.extent() <= tuning::maxPointsInSum) sumVariables.insert(variable);
    }
  }
  const std::vector<Expr> extras(sumVariables.begin(), sumVariables.end());
  std::map<Expr, Stores, kernel::ById> bySlot;
  for (const kernel::Store& fill : InvariantTables(kernel, point, point, outer, extras).take(stores))
    bySlot[fill.index].push_back(fill);

  std::vector<RowTable> tables;
  for (const auto& [slot, fills] : bySlot) {
    const Expr position = slot.context().variable("p", slot.bounds().high + 1);
    kernel::Substitution substitution;
    for (const auto [variable, stride] : kernel::Sum(slot).terms)
      substitution.set(variable, floorMod(floorDiv(position, stride), variable.length()));
    tables.push_back({position, outer.size(), substituted(fills, std::move(substitution))});
  }
  return tables;
}

}  // namespace warpweld::cpu
