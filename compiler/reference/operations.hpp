#pragma once

#include <span>

#include <warpweld/tensor.hpp>

#include "compiler/ir/dialect.hpp"

/// The reference implementation of each op. Except in `pointwise`, a result has the element type of the
/// tensor that is passed, not the op's, so that `verify` can run the same functions on f64 error bounds. The
/// op's result must not be empty.
namespace warpweld::reference {

Tensor pointwise(mlir::Operation* op, std::span<const Tensor> operands);

/// Arithmetic on floats, in f64 and with no rounding to the op's type. A unary op ignores `rhs`.
void arithmetic(mlir::Operation* op, std::span<const double> lhs, std::span<const double> rhs,
                std::span<double> result);

Tensor iota(ww::IotaOp op);
Tensor view(mlir::Operation* op, const Tensor& input);
Tensor pad(ww::PadOp op, const Tensor& input, const Tensor& value);
Tensor concat(ww::ConcatOp op, std::span<const Tensor> inputs);
Tensor gather(ww::GatherOp op, const Tensor& input, std::span<const Tensor> indices);

Tensor sort(ww::SortOp op, const Tensor& keys);
Tensor scatter(ww::ScatterOp op, const Tensor& input, const Tensor& positions, const Tensor& updates);
Tensor nonMaxSuppression(ww::NmsOp op, const Tensor& boxes, const Tensor& scores, const Tensor& overlap);

/// The slices of `input` at `indices` along `axis`. An index of -1 gives the one element of `fill`.
Tensor take(const Tensor& input, size_t axis, std::span<const int64_t> indices, const Tensor& fill);

/// Reflects the whole number `index` into [0, extent). The reflection is about the centres of the first and
/// last elements if `atCentres`, and else about their outer edges.
int64_t mirror(double index, int64_t extent, bool atCentres);

/// A reduction described as in `ww.window_reduce`: `shape` is the result's, and `extents` are the window's.
struct Windows {
  Shape shape;
  Shape extents;
  Shape strides;
  Shape dilations;
  Shape low;
};

/// The windows of a `ww.reduce` or `ww.window_reduce`.
Windows windowsOf(mlir::Operation* op);
Tensor reduce(const Tensor& input, ww::Combiner combiner, const Windows& windows);

/// An operand of a conv or matmul in the type of the sums, less `zero` if that is defined.
Tensor asSummand(const Tensor& operand, DataType sums, const Tensor& zero = {});

Tensor matmul(const Tensor& lhs, const Tensor& rhs);

/// The number of result channels follows from `filter`.
Tensor conv(ww::ConvOp op, const Tensor& input, const Tensor& filter);

/// Which interpolation weights a sampler uses. `Envelope` is for `verify`: it replaces each of n weights w by
/// |w| + 1 / n. Sampling the input's magnitudes with those gives the scale of the rounding error, however a
/// kernel forms the sum.
enum class Weights : uint8_t { Exact, Envelope };

/// Converts the normalized grid to f64 pixel coordinates, before any padding applies. `sample` takes these.
Tensor pixelPositions(ww::GridSampleOp op, const Tensor& grid);
Tensor sample(ww::GridSampleOp op, const Tensor& input, const Tensor& positions,
              Weights weights = Weights::Exact);

/// With `Weights::Envelope`, an extrapolated element is 0.
Tensor resize(ww::ResizeOp op, const Tensor& input, Weights weights = Weights::Exact);

Tensor roiAlign(ww::RoiAlignOp op, const Tensor& input, const Tensor& boxes, const Tensor& images,
                Weights weights = Weights::Exact);

}  // namespace warpweld::reference
