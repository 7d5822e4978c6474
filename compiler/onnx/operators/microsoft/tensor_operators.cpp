// Operators that exporters borrowed from ONNX Runtime while ONNX lacked them.

#include <format>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

/// TensorFlow's crop_and_resize. A box is (y1, x1, y2, x2), from 0 to 1 between the centres of the outer
/// pixels.
Value cropAndResize(const Node& node, Value x) {
  const Value boxes = cast(node.input(1, 2), x.type());
  const Extents size = node.extents(3);
  if (x.rank() != 4 || size.size() != 2 || !requireEqual(boxes.extent(1), 4))
    invalid(std::format("the boxes {} or the size {} do not fit {}", boxes.describe(), describe(size),
                        x.describe()));
  const bool isNearest = node.choice<bool>("mode", {{"bilinear", false}, {"nearest", true}});
  Graph& graph = node.graph();
  Value inside = graph.splat(DataType::Bool, {}, 1);
  Values places;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Extent last = x.extent(axis + 2) - 1;
    const Value low = placeAt(select(boxes, 1, axis), 0, 4);
    const Value high = placeAt(select(boxes, 1, axis + 2), 0, 4);
    const Value index = placeAt(graph.iota(x.type(), {size[axis]}, 0), axis + 2, 4);
    const Value stepped = low * last + index * ((high - low) * last / max(size[axis] - 1, 1));
    const Value end = where(equal(index, 0), 0.5 * (low + high), high) * last;
    const Value place = where(equal(index, size[axis] - 1), end, stepped);
    inside = inside & (place >= 0) & (place <= last);
    places.push_back(place);
  }
  const auto pixel = [&](Value row, Value column) {
    return gather(x, {placeAt(node.input(2, 1), 0, 4), indicesAlong(graph, x.extent(1), 1, 4),
                      clip(cast(row, DataType::I32), 0, x.extent(2) - 1),
                      clip(cast(column, DataType::I32), 0, x.extent(3) - 1)});
  };
  const auto blend = [](Value place, const auto& at) {
    const Value before = at(floor(place));
    return before + (at(ceil(place)) - before) * (place - floor(place));
  };
  const Value y =
      isNearest ? pixel(floor(places[0] + 0.5), floor(places[1] + 0.5)) : blend(places[0], [&](Value row) {
        return blend(places[1], [&](Value column) { return pixel(row, column); });
      });
  return where(inside, y, node.attr("extrapolation_value", 0.0));
}

/// Gauss-Jordan elimination with partial pivoting, on the matrix with the identity beside it.
Value inverse(const Node& node, Value x) {
  if (x.rank() < 2 || x.dim(-1) != x.dim(-2)) invalid(x.describe() + " holds no square matrices");
  Graph& graph = node.graph();
  const int64_t n = x.dim(-1);
  const Value matrices = reshape(x, {x.extents().slice(0, x.rank() - 2).product(), n, n});
  const Value row = positionsAlong(graph, n, 1, 3);
  const Value identity =
      broadcast(cast(equal(row, positionsAlong(graph, n, 2, 3)), x.type()), matrices.extents());
  const Items reduced =
      iterate(graph, n, {concat({matrices, identity}, 2)}, [&](const Extent& column, const Items& carried) {
        const Value all = carried.front().tensor();
        const Value best =
            node.call("ArgMax", {where(row >= column, abs(slice(all, 2, column, 1)), -1)}, {{"axis", 1}});
        const Value swapped =
            gather(all, {positionsAlong(graph, all.extent(0), 0, 3),
                         where(equal(row, column), best, where(equal(row, best), column, row)),
                         positionsAlong(graph, 2 * n, 2, 3)});
        const Value pivotRow = slice(swapped, 1, column, 1);
        const Value scaled = pivotRow / slice(pivotRow, 2, column, 1);
        return Turn{
            .carried = {where(equal(row, column), scaled, swapped - slice(swapped, 2, column, 1) * scaled)}};
      });
  return reshape(slice(reduced.front().tensor(), 2, n, n), x.extents());
}

Value cDist(const Node& node, Value a) {
  const bool takesRoot = node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  const Value b = widen(node.input(1, 2));
  if (a.rank() != 2 || !requireEqual(a.extent(1), b.extent(1)))
    invalid(std::format("{} does not fit {}", a.describe(), b.describe()));
  const Value difference = unsqueeze(a, 1) - b;
  const Value squares = squeeze(sum(difference * difference, {2}), 2);
  return takesRoot ? sqrt(squares) : squares;
}

/// PyTorch's `unfold`: the windows along an axis, each along a new last axis.
Value unfoldTensor(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = x.axis(node.attr("dim", -1));
  const auto size = node.attr<int64_t>("size");
  const int64_t step = node.attr("step", 1);
  if (size <= 0 || step <= 0 || !requireAtLeast(x.extent(axis), size))
    invalid(std::format("windows of {} in steps of {} do not fit {}", size, step, x.describe()));
  const auto along = [&](const Extent& extent, int64_t at) {
    return positionsAlong(node.graph(), extent, at, x.rank() + 1);
  };
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i) {
    indices.push_back(i == axis
                          ? along(floorDiv(x.extent(i) - size, step) + 1, i) * step + along(size, x.rank())
                          : along(x.extent(i), i));
  }
  return gather(x, indices);
}

Value convTransposeWithDynamicPads(const Node& node) {
  Attributes attributes = node.definition().attributes;
  if (node.has(2)) attributes["pads"] = node.integers(2);
  return node.call("ConvTranspose", {node.input(0), node.input(1), node.optional(3)}, attributes);
}

Value rangeNode(const Node& node) {
  return node.call("Range", {node.input(0), node.input(1),
                             node.has(2) ? node.input(2) : node.graph().splat(node.input(0).type(), {}, 1)});
}

/// The distinct elements in the order in which they come, where each element is among them, and their counts.
Items unique(const Node& node) {
  const Items all = node.callAll("Unique", {node.input(0, 1)}, {{"sorted", 0}});
  return {all[0], all[2], all[3]};
}

/// An operator that ONNX has since adopted under the same name.
Value adopted(const Node& node) { return node.as(node.definition().type, node.items()); }

}  // namespace

void addTensorOperators(Registry& registry) {
  registry.add("GridSample", adopted).takes(2, "align_corners mode padding_mode");
  registry.add("GatherND", adopted).takes(2);
  registry.add("Trilu", adopted).takes(2, "upper");
  registry.add("Pad", adopted, {.constant = {1}}).takes(3, "mode");
  registry.add("Range", rangeNode, {.constant = {0, 1, 2}}).takes(3);
  registry.add("Unique", unique).takes(1);
  registry
      .add("ExpandDims", [](const Node& node) { return unsqueeze(node.input(0), node.integer(1)); },
           {.constant = {1}})
      .takes(2);
  registry.add("UnfoldTensor", unfoldTensor).takes(1, "dim size step");
  registry.add("ConvTransposeWithDynamicPads", convTransposeWithDynamicPads, {.constant = {2}})
      .takes(4, "auto_pad dilations group kernel_shape output_padding strides");
  registry.addFormula("CropAndResize", cropAndResize).takes(4, "extrapolation_value mode");
  registry.addFormula("Inverse", inverse).takes(1);
  registry.addFormula("CDist", cDist).takes(2, "metric");
}

}  // namespace warpweld::importer::microsoft
