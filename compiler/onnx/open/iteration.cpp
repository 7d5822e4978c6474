#include "compiler/onnx/open/iteration.hpp"

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/open/scalars.hpp"
#include "compiler/onnx/open/views.hpp"

namespace warpweld::importer {
namespace {

constexpr int64_t shortLoop = 32;
/// How often the room of carried values may grow before it settles.
constexpr int mostWidenings = 3;

std::optional<int64_t> knownNumber(Value scalar) {
  const auto known = knownIntegers(scalar.graph().scalars().folded(scalar));
  return known ? std::optional(known->front()) : std::nullopt;
}

/// A tensor passes between functions as its padded elements, and then a count for each open axis of `form`.
void flatten(const Item& item, const Extents& form, Values& values) {
  if (item.isSequence())
    unsupported("a sequence passes through it, so its course has to be known when compiling");
  values.push_back(fit(item.padded(), roomOf(form)));
  for (const auto [wanted, extent] : llvm::zip_equal(form, item.extents())) {
    if (wanted.isOpen()) values.push_back(extent.length(item.graph()));
  }
}

Item unflatten(Extents form, std::span<const Value>& values) {
  const Value padded = values.front();
  values = values.subspan(1);
  for (Extent& extent : form) {
    if (!extent.isOpen()) continue;
    extent = extentOf(values.front(), extent.room);
    values = values.subspan(1);
  }
  return {padded, form};
}

const Extents& formOf(const Item& item) {
  if (item.isSequence())
    unsupported("a sequence passes through it, so its course has to be known when compiling");
  return item.extents();
}

/// Makes `form` take in `item`, and returns whether it had to change.
bool widen(Extents& form, const Item& item, DataType type) {
  if (formOf(item).size() != form.size() || item.type() != type)
    unsupported("the type or rank of one of its values depends on the data");
  bool changed = false;
  for (auto [extent, other] : llvm::zip(form, item.extents())) {
    if (extent.isOpen() ? other.room <= extent.room : extent == other) continue;
    extent = {.room = std::max<int64_t>({extent.room, other.room, 2}), .count = other.length(item.graph())};
    changed = true;
  }
  return changed;
}

/// The rows of a stack must have one shape.
Item stackOf(Extents form, const Extent& turns, std::span<const Value>& stacks) {
  const Value padded = stacks.front();
  stacks = stacks.subspan(1);
  for (Extent& extent : form) {
    if (!extent.isOpen()) continue;
    const Value counts = stacks.front();
    stacks = stacks.subspan(1);
    const Value first = fit(counts, {1});
    const Value differences = Item(cast(~equal(counts, first), DataType::I32), {turns}).filled(0);
    require(equal(sum(differences, {0}), 0), "its turns give values of different shapes");
    extent = extentOf(first, extent.room);
  }
  form.insert(form.begin(), turns);
  return {padded, form};
}

/// Nothing if a condition is not known, or there are more than `mostTurns`.
std::optional<Items> writeOut(Value turns, Value starts, const Items& initial, const LoopBody& body,
                              int64_t mostTurns) {
  Graph& graph = turns.graph();
  const size_t checks = graph.checks().size();
  const std::optional<int64_t> limit = knownNumber(turns);
  Turn turn{.goesOn = starts, .carried = initial};
  std::vector<Items> stacks;
  int64_t number = 0;
  for (; limit && number < *limit && knownNumber(turn.goesOn) == 1 && number < mostTurns; ++number) {
    turn = body(Extent{.room = number}.length(graph), turn.carried);
    stacks.resize(turn.rows.size());
    for (const auto [stack, row] : llvm::zip(stacks, turn.rows)) stack.push_back(unsqueeze(row, 0));
  }
  if (number == 0 || (number < *limit && knownNumber(turn.goesOn) != 0)) {
    graph.checks().resize(checks);
    return std::nullopt;
  }
  for (const Items& stack : stacks) turn.carried.push_back(join(stack, 0));
  return turn.carried;
}

/// Thrown out of a body that has to be built again.
struct Widened {};

Items runAsLoop(Value turns, Value starts, const Items& initial, const LoopBody& body,
                std::vector<Extents>& forms) {
  Graph& graph = turns.graph();
  const double most = std::max(graph.scalars().rangeOf(turns).high, 0.0);
  const int64_t room = static_cast<int64_t>(std::min<double>(most, maxPaddedElements + 1));
  Values entering = {graph.splat(DataType::I64, {}, 0)};
  for (const auto [item, form] : llvm::zip(initial, forms)) flatten(item, form, entering);
  std::vector<Extents> rowForms;
  bool neverBreaks = false;
  const Values results =
      graph.loop(starts & (turns > 0), entering, room, [&](std::span<const Value> arguments) {
        const Value number = arguments.front();
        graph.scalars().promise(number, {0, std::max(most - 1, 0.0)});
        arguments = arguments.subspan(1);
        Items carried;
        for (const Extents& form : forms) carried.push_back(unflatten(form, arguments));
        const Turn turn = body(number, carried);
        neverBreaks = knownNumber(turn.goesOn) == 1;
        bool changed = false;
        for (size_t i = 0; i < forms.size(); ++i)
          changed = widen(forms[i], turn.carried[i], initial[i].type()) || changed;
        if (changed) throw Widened();
        Values returned = {turn.goesOn & (number + 1 < turns), number + 1};
        for (const auto [item, form] : llvm::zip(turn.carried, forms)) flatten(item, form, returned);
        for (const Item& row : turn.rows) {
          flatten(row, rowForms.emplace_back(formOf(row)), returned);
          if (room > maxPaddedElements / std::max<int64_t>(row.padded().size(), 1) &&
              !(neverBreaks && knownNumber(turns)))
            unsupported(std::format(
                "it stacks a value of each turn, and the model does not keep those within {} elements",
                maxPaddedElements));
        }
        return returned;
      });

  const bool isCounted = neverBreaks && knownNumber(starts) == 1;
  const Extent done = extentOf(isCounted ? max(turns, 0) : results.front(), room);
  std::span<const Value> left = std::span(results).subspan(1);
  Items items;
  for (const Extents& form : forms) items.push_back(unflatten(form, left));
  for (const Extents& form : rowForms) items.push_back(stackOf(form, done, left));
  return items;
}

Items runAsLoop(Value turns, Value starts, const Items& initial, const LoopBody& body) {
  std::vector<Extents> forms;
  for (const Item& item : initial) forms.push_back(formOf(item));
  for (int attempt = 0; attempt <= mostWidenings; ++attempt) {
    try {
      return runAsLoop(turns, starts, initial, body, forms);
    } catch (const Widened&) {
      continue;
    }
  }
  unsupported(
      "one of its values grows with each turn, so the number of turns has to be known when compiling");
}

}  // namespace

Items iterate(Value turns, Value starts, const Items& initial, const LoopBody& body) {
  turns = turns.graph().scalars().elementOf(turns, 0);
  const int64_t limit = knownNumber(turns).value_or(0);
  if (limit <= shortLoop || limit == INT64_MAX) {
    if (auto items = writeOut(turns, starts, initial, body, shortLoop)) return *items;
  }
  try {
    return runAsLoop(turns, starts, initial, body);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    if (auto items = writeOut(turns, starts, initial, body, maxWrittenTurns)) return *items;
    throw;
  }
}

Items branch(Value condition, const std::function<Items(bool)>& import) {
  if (const auto known = knownNumber(condition)) return import(*known != 0);
  Graph& graph = condition.graph();
  // Each branch is a loop of one turn or none.
  const auto run = [&](bool which) {
    std::vector<Extents> forms;
    Values results = graph.loop(which ? condition : ~condition, {}, 1, [&](std::span<const Value>) {
      Values returned = {graph.splat(DataType::Bool, {}, 0)};
      for (const Item& item : import(which)) flatten(item, forms.emplace_back(formOf(item)), returned);
      return returned;
    });
    for (Value& result : results) result = squeeze(result, 0);
    std::span<const Value> left(results);
    Items items;
    for (const Extents& form : forms) items.push_back(unflatten(form, left));
    return items;
  };
  const Items chosen = run(true);
  const Items others = run(false);
  if (chosen.size() != others.size()) invalid("its branches have different numbers of outputs");
  Items results;
  for (const auto [a, b] : llvm::zip(chosen, others)) {
    if (a.rank() != b.rank() || a.type() != b.type())
      unsupported(std::format("it gives {} or {}, as the data decide", a.describe(), b.describe()));
    Extents extents;
    for (const auto [x, y] : llvm::zip(a.extents(), b.extents()))
      extents.push_back(x == y ? x : extentOf(where(condition, x.length(graph), y.length(graph))));
    results.emplace_back(where(condition, fit(a.padded(), roomOf(extents)), fit(b.padded(), roomOf(extents))),
                         extents);
  }
  return results;
}

}  // namespace warpweld::importer
