#pragma once

// The conversions that nearly every photo and frame takes, as plain loops. pixel_mapping.hpp has the general
// ones.

#include <span>

#include <warpweld/tensor.hpp>

namespace warpweld::io {

/// Sets `to[y, x, c]` to `table[pixels[y, x, sources[c]], 0, c]`. `pixels` is uint8, `table` is dense and has
/// 256 rows, and all are [height, width, channels].
void lookUpPixels(const Tensor& pixels, std::span<const int64_t> sources, const Tensor& table,
                  const Tensor& to);

/// Sets channel `to` of the uint8 `pixels` to `(value - offset) / factor`, rounded and clipped, for channel
/// `from` of the float32 `values`. Returns how many were clipped or NaN.
int64_t quantizeChannel(const Tensor& values, int64_t from, double offset, double factor,
                        const Tensor& pixels, int64_t to);

}  // namespace warpweld::io
