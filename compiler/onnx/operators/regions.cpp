// Operators that read an image at places given in pixels: DeformConv, RoiAlign, MaxRoiPool and Col2Im.

#include <format>
#include <map>
#include <numeric>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value numbersAlong(Value like, const Extent& extent, int64_t axis, int64_t rank) {
  return placeAt(like.graph().iota(like.type(), {extent}, 0), axis, rank);
}

/// Samples each group of channels at its own displaced taps, and multiplies the samples by the filter.
Value deformConv(const Node& node) {
  const Value x = widen(node.input(0));
  const Value filter = widen(node.input(1, x.rank()));
  const Extents image = spatialExtents(x);
  if (image.size() > 3) unsupported("it has more than 3 spatial axes");
  const Window window = slidingWindow(node, image, spatialExtents(filter).fixed());
  const int64_t groups = node.attr("group", 1);
  const int64_t offsetGroups = node.attr("offset_group", 1);
  const int64_t axes = std::ssize(image);
  const Extent batch = x.extent(0);
  const int64_t taps = elementCount(window.kernel);
  const Extent pixels = window.output.product();
  if (std::min(groups, offsetGroups) <= 0 || std::max(groups, offsetGroups) > x.dim(1) ||
      x.dim(1) != filter.dim(1) * groups || x.dim(1) % offsetGroups != 0 ||
      node.attr("kernel_shape", window.kernel) != window.kernel ||
      !std::ranges::equal(node.input(2).extents(), joined({batch, offsetGroups * taps * axes}, window.output),
                          requireEqual)) {
    invalid(std::format("the filter {} and the offsets {} do not fit {}", filter.describe(),
                        node.input(2).describe(), x.describe()));
  }
  // The axes are those of a grid: each offset group of each image, the taps, and the output pixels.
  const Extents points = joined(joined({batch * offsetGroups}, Extents(window.kernel)), window.output);
  const int64_t rank = std::ssize(points);
  // A grid has as many axes as its image.
  Extents rows(axes, 1);
  rows.front() = taps;
  rows.back() = rows.back() * pixels;
  // Equal extents get one symbol, so that the reshapes below need no division.
  const auto byPixel = [&](Value given) {
    return given.rank() == x.rank() ? conform(widen(given), joined({batch, given.extent(1)}, window.output))
                                    : widen(given);
  };
  const Value offsets = reshape(byPixel(node.input(2)), {batch, offsetGroups, taps, axes, pixels});
  Values places;
  for (int64_t axis = axes; axis-- > 0;) {
    const Value tap = numbersAlong(x, window.kernel[axis], 1 + axis, rank) * window.dilations[axis];
    const Value start = numbersAlong(x, window.output[axis], 1 + axes + axis, rank) * window.strides[axis];
    const Value place = reshape(select(offsets, 3, axis), points) + (start + tap - window.low[axis]);
    // A place of exactly -1 is outside, and does not read the first pixel with a weight of 0.
    places.push_back(reshape(where(place > -1, place, -2), joined(joined({points[0]}, rows), Extents{1})));
  }
  const Extents planes = {points[0], x.dim(1) / offsetGroups};
  Value samples = x.graph().create<ww::GridSampleOp>(
      x.type(), joined(planes, rows), reshape(x, joined(planes, image)).ir(), concat(places, axes + 1).ir(),
      ww::Interpolation::Linear, ww::SamplePadding::Zeros, /*alignCorners=*/false, /*inPixels=*/true);
  if (node.has(4)) samples = samples * reshape(byPixel(node.input(4)), joined({points[0], 1}, rows));
  const int64_t depth = filter.dim(1) * taps;
  const Value y = matmul(reshape(filter, {groups, filter.dim(0) / groups, depth}),
                         reshape(samples, {batch, groups, depth, pixels}));
  return addBias(node, 3,
                 cast(reshape(y, joined({batch, filter.dim(0)}, window.output)), node.input(0).type()));
}

Value roiAlign(const Node& node) {
  const Value x = node.input(0, 4);
  const Value boxes = node.input(1, 2);
  const Value batchIndices = node.input(2, 1);
  if (!std::ranges::equal(boxes.extents(), Extents{batchIndices.count(), 4}, requireEqual)) {
    invalid(std::format("the regions {} do not fit their batch indices {}", boxes.describe(),
                        batchIndices.describe()));
  }
  const Shape bins = {node.attr("output_height", 1), node.attr("output_width", 1)};
  const Extents shape = {batchIndices.count(), x.extent(1), bins[0], bins[1]};
  const int64_t ratio = node.attr("sampling_ratio", 0);
  if (bins[0] <= 0 || bins[1] <= 0 || ratio < 0)
    invalid("its output's size must be positive, and sampling_ratio must not be negative");
  checkExtents(x.type(), joined(shape, Extents{ratio, ratio}));
  const bool halfPixel =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const bool maximum = node.choice<bool>("mode", {{"avg", false}, {"max", true}});
  // The gather makes the run fail for an image that is not in the batch.
  const Value images = gather(x.graph().iota(DataType::I32, {x.extent(0)}, 0), {batchIndices});
  return x.graph().create<ww::RoiAlignOp>(x.type(), shape, x.ir(), conform(boxes, {shape[0], 4}).ir(),
                                          images.ir(), llvm::APFloat(node.attr("spatial_scale", 1.0)),
                                          static_cast<uint64_t>(ratio), halfPixel, maximum);
}

/// The bins of MaxRoiPool along one axis: the pixels from `first` up to but not including `end`.
struct Bins {
  Value first;
  Value end;

  /// The size of the largest, and at least 1.
  Extent largest(const Extent& limit) const {
    const Value sizes = reduce(end - first, ww::Combiner::Max, axisRange(0, first.rank()));
    return first.graph().read(max(sizes, 1), {1, std::max<int64_t>(limit.range().high, 1)}).front();
  }
  /// Pixel `k` of each bin. A smaller bin repeats its last pixel.
  Value pixel(Operand k) const { return max(min(first + k, end - 1), 0); }
};

/// Fast R-CNN's pooling. A region is (image, x1, y1, x2, y2), rounded to whole pixels, with both ends
/// included.
Value maxRoiPool(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0, 4);
  const Value regions = widen(node.input(1, 2));
  const auto counts = node.attr<Shape>("pooled_shape");
  if (counts.size() != 2 || std::ranges::min(counts) <= 0 || !requireEqual(regions.extent(1), 5))
    invalid(std::format("it cannot pool the regions {} to {}", regions.describe(), describe(counts)));
  const auto column = [&](int64_t index) { return placeAt(select(regions, 1, index), 0, 5); };
  const auto corner = [&](int64_t index) {
    const Value place = column(index) * node.attr("spatial_scale", 1.0);
    return where(place < 0, ceil(place - 0.5), floor(place + 0.5));
  };
  const auto binsAlong = [&](int64_t axis) {
    const Value start = corner(2 - axis);
    const Value size = max(corner(4 - axis) - start + 1, 1) / counts[axis];
    const Value bin = numbersAlong(regions, counts[axis], axis + 1, 5);
    const auto within = [&](Value place) {
      return clip(cast(start + place, DataType::I64), 0, x.extent(axis + 2));
    };
    return Bins{.first = within(floor(bin * size)), .end = within(ceil((bin + 1) * size))};
  };
  const Bins rows = binsAlong(0);
  const Bins columns = binsAlong(1);
  const Value images =
      failingOutside(column(0), x.extent(0), "a region names an image that is not in the batch");
  const Extent width = columns.largest(x.extent(3));
  // The axes are region, bin row, bin column, tap and channel, so that a vector reads one pixel's channels.
  const Value pixels = transpose(x, {0, 2, 3, 1});
  const Value lowest =
      graph.splat(x.type(), {regions.extent(0), counts[0], counts[1], 1, x.extent(1)}, -infinity);
  const auto takeRow = [&](const Extent& row, const Items& carried) {
    const Value taps =
        gather(pixels, {images, rows.pixel(row), columns.pixel(positionsAlong(graph, width, 3, 5)),
                        indicesAlong(graph, x.extent(1), 4, 5)});
    return Turn{.carried = {max(carried.front().tensor(), reduce(taps, ww::Combiner::Max, {3}))}};
  };
  const Value maxima = iterate(graph, rows.largest(x.extent(2)), {lowest}, takeRow).front().tensor();
  return transpose(squeeze(where((rows.first < rows.end) & (columns.first < columns.end), maxima, 0), 3),
                   {0, 3, 1, 2});
}

/// `x` moved along `axis` by `before`, which may be negative, and cropped or padded with zeros to `extent`.
Value shifted(Value x, int64_t axis, int64_t before, int64_t extent) {
  Shape low(x.rank());
  Shape high(x.rank());
  low[axis] = before;
  high[axis] = extent - before - x.dim(axis);
  return pad(x, low, high, ww::PadMode::Constant, 0);
}

/// `x` with its `count` axes from `axis` on replaced by `extents`.
Value regrouped(Value x, int64_t axis, int64_t count, const Shape& extents) {
  const Extents shape = x.extents();
  return reshape(
      x, joined(joined(shape.slice(0, axis), Extents(extents)), shape.slice(axis + count, shape.size())));
}

Value swapWithNext(Value x, int64_t axis) {
  Shape order = axisRange(0, x.rank());
  std::swap(order[axis], order[axis + 1]);
  return transpose(x, order);
}

/// Overlap-add: sums the rows along `axis`, each moved along the next axis by `hop` more than the one before.
/// Many rows are summed as a tree, so that neither the graph nor the zeros that are added grow with their
/// square.
Value overlapAdd(Value x, int64_t axis, int64_t hop) {
  constexpr int64_t mostTerms = 8;
  const int64_t fullLength = x.dim(axis + 1) + (x.dim(axis) - 1) * hop;
  // With a hop of 1, element j of row i lands at i + j, so the shorter axis can serve as the rows.
  if (hop == 1 && x.dim(axis) > x.dim(axis + 1)) x = swapWithNext(x, axis);
  while (x.dim(axis) > 1) {
    const int64_t rows = x.dim(axis);
    const int64_t terms = std::min(rows, mostTerms);
    const int64_t length = std::min(x.dim(axis + 1) + (terms - 1) * hop, fullLength);
    Value total;
    for (int64_t i = 0; i < terms; ++i) {
      const Value some =
          shifted(slice(x, axis, i, ceilDiv(rows - i, terms), terms), axis, 0, ceilDiv(rows, terms));
      const Value term = shifted(some, axis + 1, i * hop, length);
      total = total ? total + term : term;
    }
    x = total;
    hop *= terms;
  }
  return squeeze(x, axis);
}

/// Sums the taps of Col2Im that overlap, which turns the axes [tap, block] at `axis` into [step, phase]. Tap
/// t of block b lands on pixel b * stride + t * dilation. So two taps can share a pixel only if their numbers
/// are equal modulo stride / gcd(stride, dilation), and that remainder is their phase.
Value sumPhases(Value x, int64_t axis, int64_t stride, int64_t dilation) {
  const int64_t divisor = std::gcd(stride, dilation);
  const int64_t hop = dilation / divisor;
  const int64_t taps = x.dim(axis);
  const int64_t phases = std::min(stride / divisor, taps);
  const int64_t rows = taps / phases;
  const Value whole = regrouped(slice(x, axis, 0, rows * phases), axis, 1, {rows, phases});
  const Value total = overlapAdd(swapWithNext(whole, axis + 1), axis, hop);
  if (taps % phases == 0) return total;
  const Value lastRow = swapWithNext(shifted(x, axis, -rows * phases, phases), axis);
  const int64_t steps = total.dim(axis) + hop;
  return shifted(total, axis, 0, steps) + shifted(lastRow, axis, rows * hop, steps);
}

/// Merges [step, phase] at `axis` into one axis, where each element lies at step * stride + phase * dilation.
/// The places between them hold 0.
Value interleavePhases(Value x, int64_t axis, int64_t stride, int64_t dilation) {
  if (dilation > 1) {
    const int64_t steps = x.dim(axis) + (x.dim(axis + 1) - 1) * dilation / stride;
    std::map<int64_t, Value> byRemainder;
    for (int64_t phase = 0; phase < x.dim(axis + 1); ++phase) {
      const auto [delay, remainder] = std::div(phase * dilation, stride);
      byRemainder[remainder] = shifted(slice(x, axis + 1, phase, 1), axis, delay, steps);
    }
    Values parts;
    int64_t filled = 0;
    for (const auto& [remainder, part] : byRemainder) {
      parts.push_back(shifted(part, axis + 1, remainder - filled, remainder - filled + 1));
      filled = remainder + 1;
    }
    x = concat(parts, axis + 1);
  }
  return regrouped(shifted(x, axis + 1, 0, stride), axis, 2, {x.dim(axis) * stride});
}

/// Folds one axis after the other, out of slices, pads and sums, so that each element is read once.
Value col2Im(const Node& node) {
  const Value columns = widen(node.input(0, 3));
  const Shape image = node.integers(1);
  checkLimits(columns.type(), image);
  const Window window = slidingWindow(node, image, node.integers(2));
  checkLimits(columns.type(), window.kernel);
  const int64_t axes = std::ssize(image);
  const Extents leading = {columns.extent(0), columns.dim(1) / elementCount(window.kernel)};
  Value x = reshape(columns, joined(joined(leading, Extents(window.kernel)), window.output));
  if (x.isEmpty()) return x.graph().splat(node.input(0).type(), joined(leading, Extents(image)), 0);
  Shape tapsBesideBlocks = {0, 1};
  for (int64_t i = 0; i < axes; ++i) tapsBesideBlocks.insert(tapsBesideBlocks.end(), {2 + i, 2 + axes + i});
  x = transpose(x, tapsBesideBlocks);
  for (int64_t i = 0; i < axes; ++i) {
    x = sumPhases(x, 2 + i, window.strides[i], window.dilations[i]);
    x = interleavePhases(x, 2 + i, window.strides[i], window.dilations[i]);
    x = shifted(x, 2 + i, -window.low[i].fixed(), image[i]);
  }
  return cast(x, node.input(0).type());
}

}  // namespace

void addRegions(Registry& registry) {
  registry.add("DeformConv", deformConv);
  registry.add("RoiAlign", roiAlign);
  registry.add("MaxRoiPool", maxRoiPool);
  registry.add("Col2Im", col2Im, {.constant = {1, 2}});
}

}  // namespace warpweld::importer
