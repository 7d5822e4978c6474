#pragma once

#include <string>

#include "test/support/numeric.hpp"

namespace warpweld::test {

/// An initializer in ONNX text, such as "int8[2] w = {1,-2}".
std::string initializerOf(const std::string& name, const Tensor& tensor);

/// A conv, transposed conv or matmul of two dequantized operands, with seeded types, zero points, shapes and
/// layouts. Its scales are powers of two, so the sums in f32 are exact, and the reference computes them in
/// floats. `least` is the fewest rows, filters and channels that it has.
Case quantizedContraction(unsigned seed, int64_t least = 1);

}  // namespace warpweld::test
