// Operators that read an image at places given in pixels: DeformConv, RoiAlign and Col2Im.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value numbersAlong(Value like, int64_t extent, int64_t axis, int64_t rank) {
  return placeAt(like.graph().iota(like.type(), {extent}, 0), axis, rank);
}

/// Linear interpolation at `places` along the axes after those that `indices` settle, with zeros outside.
/// Unlike a sampler's normalised coordinates, whole numbers of pixels are exact.
Value interpolate(Value x, const Values& indices, std::span<const Value> places) {
  if (places.empty()) return gather(x, indices);
  const int64_t last = x.dim(std::ssize(indices)) - 1;
  const Value below = floor(places.front());
  const Value fraction = places.front() - below;
  auto term = [&](Value tap, Value weight) {
    Values all = indices;
    all.push_back(clip(cast(tap, DataType::I32), 0, last));
    return where((tap >= 0) & (tap <= last), weight * interpolate(x, all, places.subspan(1)), 0);
  };
  return term(below, 1 - fraction) + term(below + 1, fraction);
}

/// Samples each group of channels at its own displaced taps, and multiplies the samples by the filter.
Value deformConv(const Node& node) {
  const Value x = widen(node.input(0));
  const Value filter = widen(node.input(1, x.rank()));
  const Shape image = spatialExtents(x);
  if (image.size() > 3) unsupported("it has more than 3 spatial axes");
  const Window window = slidingWindow(node, image, spatialExtents(filter));
  const int64_t groups = node.attr("group", 1);
  const int64_t offsetGroups = node.attr("offset_group", 1);
  const int64_t axes = std::ssize(image);
  const int64_t batch = x.dim(0);
  const int64_t taps = elementCount(window.kernel);
  const int64_t pixels = elementCount(window.output);
  if (std::min(groups, offsetGroups) <= 0 || std::max(groups, offsetGroups) > x.dim(1) ||
      x.dim(1) != filter.dim(1) * groups || x.dim(1) % offsetGroups != 0 ||
      node.attr("kernel_shape", window.kernel) != window.kernel ||
      node.input(2).shape() != joined({batch, offsetGroups * taps * axes}, window.output)) {
    invalid(std::format("the filter {} and the offsets {} do not fit {}", filter.describe(),
                        node.input(2).describe(), x.describe()));
  }
  // The axes are those of the samples: batch, offset group, channel within it, tap, and output pixel.
  const Shape leading = {batch, offsetGroups, x.dim(1) / offsetGroups};
  const Shape points = joined(joined({batch, offsetGroups, 1}, window.kernel), window.output);
  const int64_t rank = std::ssize(points);
  const Value offsets = reshape(widen(node.input(2)), {batch, offsetGroups, taps, axes, pixels});
  Values places;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value tap = numbersAlong(x, window.kernel[axis], 3 + axis, rank) * window.dilations[axis];
    const Value start = numbersAlong(x, window.output[axis], 3 + axes + axis, rank) * window.strides[axis];
    places.push_back(reshape(select(offsets, 3, axis), points) + (start + tap - window.low[axis]));
  }
  Values planes;
  for (int64_t axis = 0; axis < 3; ++axis)
    planes.push_back(indicesAlong(x.graph(), leading[axis], axis, rank));
  Value samples = interpolate(reshape(x, joined(leading, image)), planes, places);
  if (node.has(4)) samples = samples * reshape(widen(node.input(4)), points);
  const int64_t depth = filter.dim(1) * taps;
  const Value y = matmul(reshape(filter, {groups, filter.dim(0) / groups, depth}),
                         reshape(samples, {batch, groups, depth, pixels}));
  return addBias(node, 3,
                 cast(reshape(y, joined({batch, filter.dim(0)}, window.output)), node.input(0).type()));
}

/// RoiAlign's samples along one axis of the image. The axes are region, channel, row and column of the bin,
/// and row and column of the sample within it.
struct RegionAxis {
  static constexpr int64_t rank = 6;

  /// `axis` is 0 for rows and 1 for columns.
  RegionAxis(const Node& node, int64_t axis) {
    const int64_t extent = node.input(0).dim(2 + axis);
    const int64_t bins = node.attr(axis == 0 ? "output_height" : "output_width", 1);
    const int64_t ratio = node.attr("sampling_ratio", 0);
    if (bins <= 0 || ratio < 0)
      invalid("its output's size must be positive, and sampling_ratio must not be negative");
    const bool centred =
        node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                {{"half_pixel", true}, {"output_half_pixel", false}});
    const Value boxes = widen(node.input(1, 2)) * node.attr("spatial_scale", 1.0) - (centred ? 0.5 : 0);
    const Value start = placeAt(select(boxes, 1, 1 - axis), 0, rank);
    const Value length = placeAt(select(boxes, 1, 3 - axis), 0, rank) - start;
    const Value bin = (centred ? length : max(length, 1)) / bins;
    const Value binStart = start + numbersAlong(boxes, bins, 2 + axis, rank) * bin;
    count = ratio > 0 ? node.graph().splat(boxes.type(), {}, static_cast<double>(ratio)) : max(ceil(bin), 0);
    // An adaptive bin has a sample for each pixel of its length. However long it is, only this many lie on
    // the image, once those before the image are passed over.
    Value sample = numbersAlong(boxes, ratio > 0 ? ratio : extent + 5, 4 + axis, rank);
    if (ratio == 0) sample = sample + max(floor((-1 - binStart) * count / bin - 0.5), 0);
    const Value place = binStart + (sample + 0.5) * bin / count;
    counts = (sample < count) & (place >= -1) & (place <= extent);
    missesImage = (binStart + 0.5 * bin / count < -1) | (binStart + (count - 0.5) * bin / count > extent);
    const Value inside = where(counts, clip(place, 0, extent - 1), 0);
    normalized = inside * (2.0 / static_cast<double>(std::max<int64_t>(extent - 1, 1))) - 1;
    const Value fraction = inside - floor(inside);
    const Value index = cast(inside, DataType::I32);
    indices = {index, min(index + 1, extent - 1)};
    weights = {1 - fraction, fraction};
  }

  /// How many samples a bin has.
  Value count;
  /// Whether a sample is one of them, and on the image.
  Value counts;
  /// Whether any sample of the bin is off the image.
  Value missesImage;
  /// The samples' places, as a sampler that aligns corners takes them.
  Value normalized;
  std::array<Value, 2> indices;
  std::array<Value, 2> weights;
};

/// The average is separable: each bin weighs the rows, and then the columns, of its region's image.
Value averageRegions(Value x, Value batch, const RegionAxis& rows, const RegionAxis& columns) {
  auto weightsOf = [&](const RegionAxis& samples, int64_t axis) {
    const Value pixel = indicesAlong(x.graph(), x.dim(2 + axis), 1, RegionAxis::rank);
    const Value weight = where(equal(pixel, samples.indices[0]), samples.weights[0], 0) +
                         where(equal(pixel, samples.indices[1]), samples.weights[1], 0);
    const Value total = sum(where(samples.counts, weight, 0), {4 + axis}) / max(samples.count, 1);
    return reshape(total, {total.dim(0), 1, x.dim(2 + axis), total.dim(2 + axis)});
  };
  auto along = [&](int64_t axis) { return indicesAlong(x.graph(), x.dim(axis), axis, 4); };
  const Value images = x.dim(0) == 1 ? x : gather(x, {placeAt(batch, 0, 4), along(1), along(2), along(3)});
  return matmul(matmul(transpose(weightsOf(rows, 0), {0, 1, 3, 2}), images), weightsOf(columns, 1));
}

/// The regions of a single image are a grid, which a sampler reads faster than gathers do.
Value sampleRegions(Value x, Value batch, const RegionAxis& rows, const RegionAxis& columns) {
  // This is 0, and makes the run fail for another image.
  const Value check = gather(x.graph().splat(x.type(), {1}, 0), {placeAt(batch, 0, RegionAxis::rank)});
  Shape points = broadcastShape(rows.normalized.shape(), columns.normalized.shape());
  const auto coordinate = [&](Value places) { return unsqueeze(broadcast(places, points), -1); };
  const int64_t each = elementCount(std::span(points).subspan(1));
  const Value grid =
      reshape(concat({coordinate(columns.normalized + check), coordinate(rows.normalized)}, -1),
              {1, points[0], each, 2});
  const Value samples =
      x.graph().create<ww::GridSampleOp>(x.type(), {1, x.dim(1), points[0], each}, x.ir(), grid.ir(),
                                         ww::Interpolation::Linear, ww::SamplePadding::Border, true);
  points[1] = std::exchange(points[0], x.dim(1));
  return transpose(reshape(samples, points), {1, 0, 2, 3, 4, 5});
}

Value roiAlign(const Node& node) {
  const Value x = widen(node.input(0, 4));
  if (node.input(1, 2).shape() != Shape{node.input(2, 1).size(), 4}) {
    invalid(std::format("the regions {} do not fit their batch indices {}", node.input(1).describe(),
                        node.input(2).describe()));
  }
  const RegionAxis rows(node, 0);
  const RegionAxis columns(node, 1);
  const bool average = node.choice<bool>("mode", {{"avg", true}, {"max", false}});
  if (average && node.attr("sampling_ratio", 0) == 0) {
    return cast(averageRegions(x, node.input(2), rows, columns), node.input(0).type());
  }
  const Value batch = placeAt(node.input(2), 0, RegionAxis::rank);
  const Value channel = indicesAlong(x.graph(), x.dim(1), 1, RegionAxis::rank);
  const bool isGrid = average && x.dim(0) == 1 && batch.size() > 0 && x.size() > 0;
  Value samples = isGrid ? sampleRegions(x, node.input(2), rows, columns) : Value();
  for (size_t corner = 0; corner < 4 && !isGrid; ++corner) {
    const Value pixel =
        gather(x, {batch, channel, rows.indices.at(corner / 2), columns.indices.at(corner % 2)});
    const Value term = pixel * (rows.weights.at(corner / 2) * columns.weights.at(corner % 2));
    // As ONNX defines it, the maximum is of the weighted corners, not of their sum.
    if (corner == 0) samples = term;
    if (corner > 0) samples = average ? samples + term : max(samples, term);
  }
  const Value counts = rows.counts & columns.counts;
  Value y;
  if (average) {
    y = mean(where(counts, samples, 0), {4, 5});
  } else {
    y = reduce(where(counts, samples, -std::numeric_limits<double>::infinity()), ww::Combiner::Max, {4, 5});
    y = where(rows.missesImage | columns.missesImage | equal(rows.count * columns.count, 0), max(y, 0), y);
  }
  return cast(squeeze(squeeze(y, 5), 4), node.input(0).type());
}

/// Each pixel sums the taps that fall on it.
Value col2Im(const Node& node) {
  const Value columns = widen(node.input(0, 3));
  const Shape image = node.integers(1);
  checkLimits(columns.type(), image);
  const Window window = slidingWindow(node, image, node.integers(2));
  checkLimits(columns.type(), window.kernel);
  const int64_t axes = std::ssize(image);
  const int64_t rank = 2 + 2 * axes;
  const Shape leading = {columns.dim(0), columns.dim(1) / elementCount(window.kernel)};
  const Value blocks = reshape(columns, joined(joined(leading, window.kernel), window.output));
  Values indices = {indicesAlong(node.graph(), leading[0], 0, rank),
                    indicesAlong(node.graph(), leading[1], 1, rank)};
  indices.resize(rank);
  Value falls = node.graph().splat(DataType::Bool, {}, 1);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value tap = indicesAlong(node.graph(), window.kernel[axis], 2 + axes + axis, rank);
    const Value start = indicesAlong(node.graph(), image[axis], 2 + axis, rank) + window.low[axis] -
                        tap * window.dilations[axis];
    const Value block = clip(start / window.strides[axis], 0, window.output[axis] - 1);
    falls = falls & equal(block * window.strides[axis], start);
    indices[2 + axis] = tap;
    indices[2 + axes + axis] = block;
  }
  const Value sums = sum(where(falls, gather(blocks, indices), 0), axisRange(2 + axes, rank));
  return cast(reshape(sums, joined(leading, image)), node.input(0).type());
}

}  // namespace

void addRegions(Registry& registry) {
  registry.add("DeformConv", deformConv);
  registry.add("RoiAlign", roiAlign);
  registry.add("Col2Im", col2Im, {.constant = {1, 2}});
}

}  // namespace warpweld::importer
