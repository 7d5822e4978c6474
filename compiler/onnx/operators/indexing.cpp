// Operators that choose elements by index.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// The gather as a slice, if its indices are known, in range and evenly spaced.
std::optional<Value> asSlice(Value x, int64_t axis, Value indices) {
  if (indices.graph().dependsOnlyOnExtents(indices) && indices.count() != 1) return std::nullopt;
  const std::optional<Extents> list = knownExtents(indices);
  if (!list || list->empty()) return std::nullopt;
  const Extent extent = x.extent(axis);
  const Extent step = list->size() > 1 ? (*list)[1] - (*list)[0] : 1;
  const auto isUneven = [&](const Extent& a, const Extent& b) { return b - a != step; };
  if (step == 0 || !step.isConstant() || std::ranges::adjacent_find(*list, isUneven) != list->end())
    return std::nullopt;
  const Extent lowest = step.fixed() > 0 ? list->front() : list->back();
  const Extent highest = step.fixed() > 0 ? list->back() : list->front();
  const bool isFromEnd = !proveOrGuard(lowest, 0);
  if (isFromEnd && !proveOrGuard(-1, highest)) return std::nullopt;
  const std::string failure = "an index is out of range for its axis";
  if (!(isFromEnd ? requireAtLeast(lowest, -extent, failure) : requireAtLeast(extent - 1, highest, failure)))
    return std::nullopt;
  return slice(x, axis, list->front() + (isFromEnd ? extent : 0), std::ssize(*list), step.fixed());
}

Value gatherNode(const Node& node) {
  const Value x = node.input(0);
  const Value chosen = node.input(1);
  const int64_t axis = x.axis(node.attr("axis", 0));
  Extents shape = x.extents();
  const Extents inserted = chosen.extents();
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  if (const auto sliced = asSlice(x, axis, chosen)) return reshape(*sliced, shape);
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i) {
    const int64_t resultAxis = i < axis ? i : i + chosen.rank() - 1;
    indices.push_back(i == axis ? placeAt(chosen, axis, std::ssize(shape))
                                : indicesAlong(x.graph(), x.extent(i), resultAxis, std::ssize(shape)));
  }
  return gather(x, indices);
}

/// GatherElements: `chosen` has the result's shape, and holds the indices along `axis`.
Value gatherAlong(Value x, int64_t axis, Value chosen) {
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i != axis && !requireAtLeast(x.extent(i), chosen.extent(i))) {
      invalid(std::format("the indices {} reach outside {}", chosen.describe(), x.describe()));
    }
    indices.push_back(i == axis ? chosen : indicesAlong(x.graph(), chosen.extent(i), i, x.rank()));
  }
  return gather(x, indices);
}

Value gatherElements(const Node& node) {
  const Value x = node.input(0);
  return gatherAlong(x, x.axis(node.attr("axis", 0)), node.input(1, x.rank()));
}

Value gatherND(const Node& node) {
  const Value x = node.input(0);
  const Value points = node.input(1);
  const int64_t batch = node.attr("batch_dims", 0);
  const int64_t depth = points.dim(-1);
  if (batch < 0 || batch >= points.rank() || depth < 1 || batch + depth > x.rank() ||
      !std::ranges::equal(x.extents().slice(0, batch), points.extents().slice(0, batch), requireEqual)) {
    invalid(std::format("the indices {} do not fit {} with batch_dims {}", points.describe(), x.describe(),
                        batch));
  }
  const int64_t rank = points.rank() - 1 + x.rank() - batch - depth;
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i >= batch && i < batch + depth) {
      indices.push_back(placeAt(select(points, -1, i - batch), 0, rank));
    } else {
      indices.push_back(i < batch ? indicesAlong(x.graph(), points.extent(i), i, rank)
                                  : indicesAlong(x.graph(), x.extent(i), rank - x.rank() + i, rank));
    }
  }
  return gather(x, indices);
}

Value oneHot(const Node& node) {
  const Value given = cast(node.input(0), DataType::I64);
  const std::optional<Extents> depths = readExtents(cast(reshape(node.input(1), {}), DataType::I64));
  const Extent depth = depths.value().front();
  if (!requireAtLeast(depth, 1, "its depth is below 1") || !requireAtLeast(maxElements, depth))
    invalid(std::format("its depth is {}", depth.actual()));
  const int64_t axis = normalizeAxis(node.attr("axis", -1), given.rank() + 1);
  const Value index = unsqueeze(node.opset() < 11 ? given : where(given < 0, given + depth, given), axis);
  const Value places = indicesAlong(node.graph(), depth, axis, index.rank());
  const Value values = reshape(node.input(2), {2});
  return where(equal(cast(places, DataType::I64), index), select(values, 0, 1), select(values, 0, 0));
}

Value trilu(const Node& node) {
  const Value x = node.input(0);
  const Extents matrix = {x.extent(-2), x.extent(-1)};
  const Value diagonal =
      node.graph().iota(DataType::I64, matrix, 1) - node.graph().iota(DataType::I64, matrix, 0);
  const Operand k = node.has(1) ? Operand(reshape(node.input(1), {})) : Operand(0);
  return where(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Value reverseSequence(const Node& node) {
  const Value x = node.input(0);
  const int64_t time = x.axis(node.attr("time_axis", 0));
  const Value lengths = placeAt(node.input(1, 1), x.axis(node.attr("batch_axis", 1)), x.rank());
  const Value step = cast(indicesAlong(node.graph(), x.extent(time), time, x.rank()), lengths.type());
  return gatherAlong(x, time, broadcast(where(step < lengths, lengths - 1 - step, step), x.extents()));
}

/// Written as a gather, which can fuse: each element of the result comes from the update or the cache.
Value tensorScatter(const Node& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1, cache.rank());
  const int64_t axis = cache.axis(node.attr("axis", -2));
  const Extent length = cache.extent(axis);
  const Extent written = update.extent(axis);
  Extents fitting = cache.extents();
  fitting[axis] = written;
  if (axis == 0 || !requireAtLeast(length, written) ||
      !std::ranges::equal(update.extents(), fitting, requireEqual)) {
    invalid(std::format("{} does not fit in {} along axis {}", update.describe(), cache.describe(), axis));
  }
  const bool isCircular = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  if (update.isEmpty()) return cache;
  // For each place in the cache, the place in the update that would be written there.
  Value from = positionsAlong(node.graph(), length, axis, cache.rank());
  if (node.has(2)) {
    const Value starts = placeAt(broadcast(node.input(2, 1), {cache.extent(0)}), 0, cache.rank());
    const std::string failure =
        std::format("a write index is out of range for an update of length {} in a cache of {}",
                    written.text(), length.text());
    from = from - (isCircular ? starts % length : failingOutside(starts, length - written + 1, failure));
  }
  if (isCircular) from = (from + length) % length;
  // An update that may be empty gets a row for the gather to read.
  Extents added(cache.rank());
  added[axis] = mayBeZero(written) ? 1 : 0;
  const Value source = pad(conform(update, fitting), Extents(cache.rank()), added, ww::PadMode::Constant, 0);
  const Value inside = max(min(from, written - 1), 0);
  return where((from >= 0) & (from < written), gatherAlong(source, axis, broadcast(inside, cache.extents())),
               cache);
}

}  // namespace

void addIndexing(Registry& registry) {
  registry.add("Gather", gatherNode);
  registry.add("GatherElements", gatherElements);
  registry.add("GatherND", gatherND);
  registry.add("OneHot", oneHot, {.constant = {1}});
  registry.add("Trilu", trilu);
  registry.add("ReverseSequence", reverseSequence);
  registry.add("TensorScatter", tensorScatter);
  registry.addFunctionBody("NegativeLogLikelihoodLoss");
  registry.addFunctionBody("SoftmaxCrossEntropyLoss");
}

}  // namespace warpweld::importer
