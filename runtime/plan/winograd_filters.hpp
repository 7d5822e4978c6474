#pragma once

#include <array>
#include <optional>

#include <warpweld/tensor.hpp>

/// The filter transform of Winograd's F(2x2, 3x3) and F(4x4, 3x3). It belongs to the runtime, since a saved
/// program with 16-bit weights stores only those, and not the 3.6 or 8 times as many bytes that kernels read.
namespace warpweld {

/// F(4, 3) interpolates at 0, at these points and their negatives, and at infinity. They lose less to
/// rounding than 1 and 2 do, and their powers are exact in a float.
inline constexpr std::array<double, 2> winogradPoints{0.625, 1.5};

/// The shape of the transformed `filters`, which are [M, C, 3, 3], for patches of `side` by `side` outputs
/// and panels of `width` filters: [1][panel][point and channel][width].
Shape winogradShape(const Shape& filters, int64_t side, int64_t width);

/// The side for which `winogradShape` gives `transformed`, if there is one.
std::optional<int64_t> winogradSide(const Shape& filters, const Shape& transformed);

/// Fills `transformed`, an f32 tensor of a `winogradShape`, from filters of f32, f16 or bf16 with any
/// strides.
void transformFilters(const Tensor& filters, const Tensor& transformed);

}  // namespace warpweld
