#pragma once

// ONNX's element types that no kernel computes in: the integers of 2 and 4 bits, and the floats of 4 to 8
// bits.
//
// A file packs such elements with no gaps. Everywhere else each takes one byte, its "code": an int8 or uint8
// with the value of an integer, or a uint8 with the bits of a float.

#include <cstdint>
#include <string_view>

#include <warpweld/tensor.hpp>

namespace warpweld::importer {

struct NarrowType {
  enum class Kind : uint8_t {
    Signed,
    Unsigned,
    /// A float with infinities and NaNs, as in IEEE 754.
    Ieee,
    /// A float whose largest magnitude stands for NaN.
    Finite,
    /// A float whose negative zero stands for NaN.
    FiniteUnsignedZero,
    /// A float whose codes are all numbers.
    NumbersOnly,
    /// An exponent alone, whose largest code stands for NaN.
    PowerOfTwo,
  };

  int32_t onnxCode;
  std::string_view name;
  int bits;
  Kind kind;
  int mantissaBits = 0;
  int exponentBias = 0;

  bool isInteger() const { return kind == Kind::Signed || kind == Kind::Unsigned; }
  DataType codeType() const { return kind == Kind::Signed ? DataType::I8 : DataType::U8; }
  int64_t packedBytes(int64_t elements) const { return (elements * bits + 7) / 8; }
};

/// The narrow type with ONNX's number `code`, or null.
const NarrowType* narrowTypeFromOnnx(int64_t code);

/// A tensor of a narrow type, as a file holds it.
struct PackedTensor {
  const NarrowType* type = nullptr;
  Shape shape;
  /// A list of uint8. The first element lies in the lowest bits.
  Tensor bytes;
};

/// The codes of the tensor, in its shape.
Tensor unpack(const PackedTensor& packed);
PackedTensor pack(const Tensor& codes, const NarrowType& type);

}  // namespace warpweld::importer
