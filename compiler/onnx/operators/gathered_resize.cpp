#include "compiler/onnx/operators/gathered_resize.hpp"

#include <format>
#include "compiler/onnx/limits.hpp"

namespace warpweld::importer {
namespace {

using ww::Coordinates;
using ww::Interpolation;

/// Where each output along one axis lies among the inputs. `start` and `end` are those of a crop.
Value positionsOf(Coordinates mode, Value output, Value from, Value to, Value scale, Value start, Value end) {
  const Value centred = (output + 0.5) / scale;
  switch (mode) {
    case Coordinates::HalfPixel: return centred - 0.5;
    case Coordinates::HalfPixelSymmetric: return (output + 0.5 - to / 2) / scale + (from - 1) / 2;
    case Coordinates::PytorchHalfPixel: return where(to > 1, centred - 0.5, 0);
    case Coordinates::AlignCorners: return output * (from - 1) / max(to - 1, 1);
    case Coordinates::Asymmetric: return output / scale;
    case Coordinates::TfHalfPixelForNn: return centred;
    case Coordinates::TfCropAndResize: break;
  }
  return where(to > 1, (start * (to - 1) + output * (end - start)) * (from - 1) / max(to - 1, 1),
               (start + end) * (from - 1) / 2);
}

/// A crop or a scale was rounded to f32, which must not move a position off a pixel, off a tie or off the
/// image.
Value snapped(Value position, Value from) {
  const Value nearestHalf = round(2 * position) / 2;
  return where(abs(position - nearestHalf) <= from * 0x1p-23, nearestHalf, position);
}

Value nearestPixel(ww::Rounding rounding, Value position, Value scale) {
  // As in ONNX Runtime.
  constexpr double tieSlack = 1e-6;
  switch (rounding) {
    case ww::Rounding::HalfDown: return ceil(position - (0.5 + tieSlack));
    case ww::Rounding::HalfUp: return floor(position + (0.5 + tieSlack));
    case ww::Rounding::Floor: return floor(position);
    case ww::Rounding::Ceil: return ceil(position);
    case ww::Rounding::Outward: break;
  }
  return where(scale < 1, ceil(position), floor(position));
}

/// The weight of the pixel at `distance` from a position.
Value weightAt(const Node& node, Interpolation mode, Value distance) {
  if (mode == Interpolation::Linear) return 1 - distance;
  const double a = node.attr("cubic_coeff_a", -0.75);
  return where(distance <= 1, (distance - 1) * (((a + 2) * distance - 1) * distance - 1),
               a * (distance - 1) * (distance - 2) * (distance - 2));
}

/// Interpolates `x` along `axis` at the list `positions`. A tap whose weight is 0 is skipped.
Value interpolateAlong(const Node& node, Interpolation mode, Value x, int64_t axis, Value positions) {
  const int reach = mode == Interpolation::Linear ? 1 : 2;
  const Extent last = x.extent(axis) - 1;
  Values pixels;
  Values weights;
  Value totalWeight;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const Value pixel = floor(positions) + tap;
    Value weight = weightAt(node, mode, abs(positions - pixel));
    if (node.flag("exclude_outside")) weight = where((pixel >= 0) & (pixel <= last), weight, 0);
    totalWeight = totalWeight ? totalWeight + weight : weight;
    pixels.push_back(clip(cast(pixel, DataType::I32), 0, last));
    weights.push_back(weight);
  }
  Value total;
  for (const auto [pixel, exact] : llvm::zip_equal(pixels, weights)) {
    const Value weight =
        placeAt(cast(node.flag("exclude_outside") ? exact / totalWeight : exact, x.type()), axis, x.rank());
    const Value term = where(equal(weight, 0), 0, take(x, axis, pixel) * weight);
    total = total ? total + term : term;
  }
  return total;
}

/// The same with antialiasing: where `scale` shrinks the axis, the filter is that much wider.
Value antialiasAlong(const Node& node, Interpolation mode, Value x, int64_t axis, Value positions,
                     Value scale) {
  Graph& graph = x.graph();
  const int radius = mode == Interpolation::Linear ? 1 : 2;
  const Extent last = x.extent(axis) - 1;
  const Value narrowing = min(scale, 1);
  const Value reach = radius / narrowing;
  const Extent taps =
      graph.read(cast(clip(2 * reach + 2, 1, maxWindowExtent), DataType::I64), {1, maxWindowExtent}).front();
  const Value centres = unsqueeze(positions, 1);
  const Value pixels = floor(centres - reach) + graph.iota(DataType::F64, {taps}, 0);
  const Value distance =
      snapped(abs(pixels - centres) * narrowing, cast(graph.integer(last + 1), DataType::F64));
  Value exact = where(distance < radius, weightAt(node, mode, distance), 0);
  if (node.flag("exclude_outside")) exact = where((pixels >= 0) & (pixels <= last), exact, 0);
  Value weights = cast(exact / sum(exact, {1}), x.type());
  while (weights.rank() < x.rank() + 1 - axis) weights = unsqueeze(weights, weights.rank());
  Values indices;
  for (int64_t other = 0; other < x.rank(); ++other)
    indices.push_back(indicesAlong(graph, x.extent(other), other + (other > axis ? 1 : 0), x.rank() + 1));
  indices[axis] = reshape(clip(cast(pixels, DataType::I32), 0, last), weights.extents());
  const Value samples = gather(x, indices);
  return squeeze(sum(where(equal(weights, 0), 0, samples * weights), {axis + 1}), axis + 1);
}

/// `list`, whose length the data may give, as a list of `count` floats.
Value floatsOf(Value list, int64_t count, std::string_view name) {
  if (!isFloat(list.type()) || list.rank() != 1 || !requireEqual(list.count(), count))
    invalid(std::format("its {} must be {} floats, not {}", name, count, list.describe()));
  return reshape(list, {count});
}

/// The extents that `scales` give, which are rounded down from a product in f32.
Extents scaledShape(Value x, const Shape& axes, Value scales) {
  Extents lengths;
  for (const int64_t axis : axes) lengths.push_back(x.extent(axis));
  const Value scaled = cast(x.graph().integers(lengths), DataType::F32) * cast(scales, DataType::F32);
  const Extents read = x.graph().read(where(scales > 0, cast(scaled, DataType::I64), -1));
  Extents shape = x.extents();
  for (const auto [axis, extent] : llvm::zip_equal(axes, read)) {
    requireAtLeast(extent, 0, "a scale is not positive");
    shape[axis] = extent;
  }
  return shape;
}

/// The element `index` of a list in f64. It is a constant if the list joins constants and other values.
Value entryOf(Value list, int64_t index) {
  if (auto joined = list.ir().getDefiningOp<ww::ConcatOp>()) {
    for (const mlir::Value part : joined.getInputs()) {
      if (index < ww::sizeOf(part)) return entryOf({list.graph(), part}, index);
      index -= ww::sizeOf(part);
    }
  }
  return cast(select(list, 0, index), DataType::F64);
}

bool isConstantly(Value scalar, double number) {
  return scalar.graph().isConstant(scalar) && knownNumbers(scalar) == std::vector{number};
}

}  // namespace

Value resizeByGather(const Node& node, GatheredResize resize) {
  Graph& graph = node.graph();
  const Value input = node.input(0);
  const auto count = std::ssize(resize.axes);
  const bool interpolates = resize.mode != Interpolation::Nearest;
  const bool antialias = interpolates && node.flag("antialias");
  if (antialias && sizeOf(input.type()) == 1)
    unsupported("antialias is not supported for 8-bit types where the roi or the scales come from the data");
  if (interpolates && input.type() == DataType::Bool) invalid("it cannot interpolate bools");
  if (resize.roi) resize.roi = floatsOf(resize.roi, 2 * count, "roi");
  if (resize.scales) {
    resize.scales = floatsOf(resize.scales, count, "scales");
    resize.shape = scaledShape(input, resize.axes, resize.scales);
  }
  const bool crops = resize.coordinates == Coordinates::TfCropAndResize;
  const auto keepsItsExtent = [&](int64_t axis) {
    return graph.integer(areEqual(resize.shape[axis], input.extent(axis))) > 0;
  };
  Value keepsShape = graph.splat(DataType::Bool, {}, 1);
  for (const int64_t axis : resize.axes) keepsShape = keepsShape & keepsItsExtent(axis);

  // Integers are interpolated in f64, so that a tie rounds as the definition says.
  Value x = !interpolates ? input : isFloat(input.type()) ? widen(input) : cast(input, DataType::F64);
  Value isInside = graph.splat(DataType::Bool, {}, 1);
  const auto real = [&](const Extent& extent) { return cast(graph.integer(extent), DataType::F64); };
  for (const auto [i, axis] : llvm::enumerate(resize.axes)) {
    const auto entry = static_cast<int64_t>(i);
    const Value from = real(x.extent(axis));
    const Value start = resize.roi ? entryOf(resize.roi, entry) : real(0);
    const Value end = resize.roi ? entryOf(resize.roi, count + entry) : real(1);
    const Value scale = resize.scales ? entryOf(resize.scales, entry) : real(resize.shape[axis]) / from;
    const bool keepsExtent = resize.scales ? isConstantly(scale, 1) : resize.shape[axis] == x.extent(axis);
    if (keepsExtent && isConstantly(start, 0) && isConstantly(end, 1)) continue;
    // Nearest divides by a given scale in f32, as ONNX Runtime does.
    const bool isInF32 = !interpolates && resize.scales && !crops;
    const auto narrow = [&](Value number) { return isInF32 ? cast(number, DataType::F32) : number; };
    const Value outputs = graph.iota(DataType::F64, {resize.shape[axis]}, 0);
    Value positions = positionsOf(resize.coordinates, narrow(outputs), narrow(from),
                                  narrow(real(resize.shape[axis])), narrow(scale), start, end);
    positions = isInF32 ? cast(positions, DataType::F64) : snapped(positions, from);
    if (crops) {
      isInside = isInside & placeAt((positions >= 0) & (positions <= from - 1), axis, x.rank());
    } else {
      positions = where(antialias ? keepsItsExtent(axis) : keepsShape | equal(scale, 1), outputs, positions);
    }
    if (antialias) {
      x = antialiasAlong(node, resize.mode, x, axis, positions, scale);
    } else if (interpolates) {
      x = interpolateAlong(node, resize.mode, x, axis, positions);
    } else {
      const Value pixel = cast(nearestPixel(resize.rounding, positions, scale), DataType::I32);
      x = take(x, axis, clip(pixel, 0, x.extent(axis) - 1));
    }
  }
  const Value outside = graph.splat(DataType::F64, {}, node.attr("extrapolation_value", 0.0));
  const auto stored = [&](Value y) {
    return cast(isFloat(input.type()) || !isFloat(y.type()) ? y : round(y), input.type());
  };
  return where(isInside, stored(x), stored(outside));
}

}  // namespace warpweld::importer
