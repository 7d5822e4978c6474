#include "compiler/onnx/iteration.hpp"

#include <format>

#include "compiler/builder/data_symbols.hpp"
#include "compiler/onnx/limits.hpp"

namespace warpweld::importer {
namespace {

constexpr int64_t shortLoop = 32;

Values tensorsPassing(const Items& items) {
  if (llvm::any_of(items, std::mem_fn(&Item::isSequence)))
    unsupported("a sequence passes through it, so its course has to be known when compiling");
  return tensorsOf(items);
}

/// Nothing if a condition depends on the data, or if there is no turn or more than `mostTurns`.
std::optional<Items> unroll(Graph& graph, int64_t turns, const Items& initial, const LoopBody& body,
                            int64_t mostTurns) {
  Items results = initial;
  const bool isUnrolled = graph.tryOut([&] {
    std::vector<Values> pieces;
    for (int64_t number = 0; number < std::min(turns, mostTurns); ++number) {
      Turn turn = body(number, results);
      results = std::move(turn.carried);
      pieces.resize(turn.pieces.size());
      for (const auto [list, piece] : llvm::zip_equal(pieces, turn.pieces)) list.push_back(piece);
      const Extent goesOn = number + 1 == turns ? 0 : turn.goesOn ? conditionOf(turn.goesOn) : 1;
      if (goesOn.dependsOnData()) return false;
      if (graph.decide(goesOn)) continue;
      for (const Values& list : pieces) results.emplace_back(concat(list, 0));
      return true;
    }
    return false;
  });
  return isUnrolled ? std::optional(results) : std::nullopt;
}

Items runAsLoop(Graph& graph, const Extent& turns, const Items& initial, const LoopBody& body) {
  const Values results =
      graph.loop(turns, tensorsPassing(initial), [&](const Extent& number, const Values& carried) {
        Turn turn = body(number, {carried.begin(), carried.end()});
        return Graph::Turn{turn.goesOn ? conditionOf(turn.goesOn) : 1, tensorsPassing(turn.carried),
                           std::move(turn.pieces)};
      });
  return {results.begin(), results.end()};
}

/// A result of a branch, which is empty in a run that does not take that branch.
struct BranchResult {
  Value flat;
  /// The result's extents if the branch is taken, and those times 0 or 1 as it is or not.
  Extents extents;
  Extents extentsIfTaken;
};

/// Imports a branch as a loop of one turn or none, whose pieces are its results.
std::vector<BranchResult> importBranch(Graph& graph, const Extent& isTaken,
                                       const std::function<Items()>& import) {
  const size_t outerSymbols = graph.dataSymbols().count();
  const auto isOfBranch = [&](const Extent& extent) { return extent.dataSymbolsEnd() > outerSymbols; };
  std::vector<BranchResult> results;
  const Values joined = graph.loop(isTaken, {}, [&](const Extent&, const Values&) {
    Graph::Turn turn;
    for (const Value value : tensorsPassing(import())) {
      results.push_back({.extents = value.extents()});
      turn.pieces.push_back(reshape(value, {value.count()}));
      // An extent that only the branch knows leaves it as the length of an empty piece.
      for (const Extent& extent : llvm::make_filter_range(results.back().extents, isOfBranch))
        turn.pieces.push_back(graph.splat(DataType::Bool, {extent, 0}, 0));
    }
    return turn;
  });
  auto next = joined.begin();
  for (BranchResult& result : results) {
    result.flat = *next++;
    for (Extent& extent : result.extents) {
      const bool isOwn = isOfBranch(extent);
      if (isOwn) extent = next++->extent(0);
      result.extentsIfTaken.push_back(isOwn ? extent : isTaken * extent);
    }
  }
  return results;
}

/// The results of whichever branch `condition` takes. Nothing if they differ in rank or type.
std::optional<Items> importBoth(Graph& graph, const Extent& condition,
                                const std::function<Items(bool)>& import) {
  std::vector<std::vector<BranchResult>> branches;
  for (const bool which : {true, false}) {
    const Extent isTaken = which ? condition : 1 - condition;
    try {
      branches.push_back(importBranch(graph, isTaken, [&] { return import(which); }));
    } catch (const Error& error) {
      // A branch that does not fit these shapes is an error only in a run that takes it.
      if (error.kind() != ErrorKind::InvalidInput || (!which && branches.empty()) ||
          !requireAtLeast(0, isTaken, error.what()))
        throw;
    }
  }
  if (branches.front().size() != branches.back().size())
    invalid("its branches have different numbers of outputs");
  Items results;
  for (const auto [a, b] : llvm::zip_equal(branches.front(), branches.back())) {
    if (a.extents.size() != b.extents.size() || a.flat.type() != b.flat.type()) return std::nullopt;
    Extents extents = a.extents;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (a.extents[axis] != b.extents[axis]) extents[axis] = a.extentsIfTaken[axis] + b.extentsIfTaken[axis];
    }
    results.emplace_back(reshape(branches.size() == 1 ? a.flat : concat({a.flat, b.flat}, 0), extents));
  }
  return results;
}

}  // namespace

Items iterate(Graph& graph, const Extent& turns, const Items& initial, const LoopBody& body) {
  // A loop with no trip count may still end after a few turns that are known.
  if (turns.isConstant() && (turns.fixed() <= shortLoop || turns == maxElements)) {
    if (auto items = unroll(graph, turns.fixed(), initial, body, shortLoop)) return *items;
  }
  try {
    return runAsLoop(graph, turns, initial, body);
  } catch (const Error& error) {
    // A body that does not fit these shapes is an error only in a run that enters it.
    if (error.kind() == ErrorKind::InvalidInput && requireAtLeast(0, turns, error.what())) return initial;
    if (error.kind() != ErrorKind::Unsupported) throw;
    if (turns.fixed() == 0) return initial;
    if (auto items = unroll(graph, turns.fixed(), initial, body, maxWrittenTurns)) return *items;
    throw;
  }
}

Value rowAt(Value x, int64_t axis, const Extent& index) {
  if (x.extent(axis) != 0) return select(x, axis, index);
  Extents shape = x.extents();
  shape.erase(shape.begin() + x.axis(axis));
  return x.graph().splat(x.type(), shape, 0);
}

Extent conditionOf(Value flag) {
  flag = cast(reshape(flag, {}), DataType::Bool);
  if (flag.graph().isKnownBeforeRun(flag)) return knownIntegers(flag).value().front();
  return readExtents(flag).value().front();
}

Items branch(Value condition, const std::function<Items(bool)>& import) {
  Graph& graph = condition.graph();
  const Extent holds = conditionOf(condition);
  std::optional<Items> results;
  const auto importsBoth = [&] {
    try {
      results = importBoth(graph, holds, import);
    } catch (const Error& error) {
      // What a branch cannot do on its own may work as part of the graph around it.
      if (error.kind() != ErrorKind::Unsupported) throw;
    }
    return results.has_value();
  };
  return holds.dependsOnData() && graph.tryOut(importsBoth) ? *results : import(graph.decide(holds));
}

}  // namespace warpweld::importer
