#include <cmath>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::reference {
namespace {

/// A window is a box, so it can be combined one axis at a time.
template <typename T, typename Combine>
Tensor combineAll(const Tensor& input, const Windows& windows, T identity, Combine combine) {
  // The other axes of an empty input may be vast.
  if (input.size() == 0)
    return fromVector(input.type(), windows.shape, std::vector<T>(elementCount(windows.shape), identity));
  std::vector<T> values = toVector<T>(input);
  Shape shape = input.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const AxisSplit split(shape, axis);
    const int64_t count = windows.shape[axis];
    if (windows.extents[axis] == 1 && windows.strides[axis] == 1 && windows.low[axis] == 0 &&
        count == split.extent)
      continue;
    std::vector<T> combined(split.outer * count * split.inner, identity);
    for (int64_t row = 0; row < split.outer * count; ++row) {
      if (row % 64 == 0) throwIfStopped();
      const int64_t start = row % count * windows.strides[axis] - windows.low[axis];
      const T* slab = values.data() + row / count * split.extent * split.inner;
      T* to = combined.data() + row * split.inner;
      for (int64_t k = 0; k < windows.extents[axis]; ++k) {
        const int64_t index = start + k * windows.dilations[axis];
        if (index < 0 || index >= split.extent) continue;
        for (int64_t i = 0; i < split.inner; ++i)
          to[i] = static_cast<T>(combine(to[i], slab[index * split.inner + i]));
      }
    }
    values = std::move(combined);
    shape[axis] = count;
  }
  return fromVector(input.type(), shape, values);
}

}  // namespace

Windows windowsOf(mlir::Operation* op) {
  const Shape shape = ww::shapeOf(op->getResult(0)).vec();
  if (auto window = mlir::dyn_cast<ww::WindowReduceOp>(op)) {
    return {.shape = shape,
            .extents = window.getWindow().vec(),
            .strides = window.getStrides().vec(),
            .dilations = window.getDilations().vec(),
            .low = ww::offsetsOf(window).fixed()};
  }
  const Shape ones(shape.size(), 1);
  Windows windows{
      .shape = shape, .extents = ones, .strides = ones, .dilations = ones, .low = Shape(shape.size())};
  for (const int64_t axis : mlir::cast<ww::ReduceOp>(op).getAxes())
    windows.extents[axis] = ww::shapeOf(op->getOperand(0))[axis];
  return windows;
}

Tensor reduce(const Tensor& input, ww::Combiner combiner, const Windows& windows) {
  return withWideType(input.type(), [&]<typename T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto [lowest, highest] = limitsOf<T>(input.type());
    if (combiner == ww::Combiner::Sum) return combineAll<T>(input, windows, 0, std::plus<Wrapping>());
    if (combiner == ww::Combiner::Product)
      return combineAll<T>(input, windows, 1, std::multiplies<Wrapping>());
    if (combiner == ww::Combiner::Min)
      return combineAll<T>(input, windows, highest, [](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    return combineAll<T>(input, windows, lowest, [](T a, T b) { return a > b || std::isnan(a) ? a : b; });
  });
}

}  // namespace warpweld::reference
