#pragma once

#include "compiler/onnx/item.hpp"

namespace warpweld::importer {

struct Transform {
  /// The signal is cut or padded with zeros to this length.
  int64_t length;
  bool inverse = false;
  /// The signal is real, and the spectrum leaves out the half that follows from the other.
  bool onesided = false;

  int64_t bins() const { return onesided ? length / 2 + 1 : length; }
};

/// The discrete Fourier transform of `x` along its second-last axis, in f32 or f64. The last axis holds the
/// real part, and any imaginary one. It takes time in proportion to n log n, for any length n.
Value fourier(Value x, Transform transform);

}  // namespace warpweld::importer
