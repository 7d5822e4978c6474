#include "compiler/onnx/narrow_types.hpp"

#include <algorithm>
#include <array>

#include "runtime/tensor/shape.hpp"

namespace warpweld::importer {

const NarrowType* narrowTypeFromOnnx(int64_t code) {
  using enum NarrowType::Kind;
  static constexpr auto types = std::to_array<NarrowType>({
      {17, "float8e4m3fn", 8, Finite, 3, 7},
      {18, "float8e4m3fnuz", 8, FiniteUnsignedZero, 3, 8},
      {19, "float8e5m2", 8, Ieee, 2, 15},
      {20, "float8e5m2fnuz", 8, FiniteUnsignedZero, 2, 16},
      {21, "uint4", 4, Unsigned},
      {22, "int4", 4, Signed},
      {23, "float4e2m1", 4, NumbersOnly, 1, 1},
      {24, "float8e8m0", 8, PowerOfTwo, 0, 127},
      {25, "uint2", 2, Unsigned},
      {26, "int2", 2, Signed},
      {27, "float6e2m3", 6, NumbersOnly, 3, 1},
      {28, "float6e3m2", 6, NumbersOnly, 2, 3},
  });
  const auto* found = std::ranges::find(types, code, &NarrowType::onnxCode);
  return found == types.end() ? nullptr : found;
}

Tensor unpack(const PackedTensor& packed) {
  const auto bits = static_cast<unsigned>(packed.type->bits);
  if (bits == 8) return packed.bytes.strided(packed.shape, denseStrides(packed.shape));
  const unsigned signBit = packed.type->kind == NarrowType::Kind::Signed ? 1U << (bits - 1) : 0;
  const auto* bytes = packed.bytes.data<uint8_t>();
  Tensor codes = Tensor::allocate(packed.type->codeType(), packed.shape);
  auto* out = static_cast<uint8_t*>(codes.mutableRawData());
  for (size_t i = 0, count = codes.size(); i < count; ++i) {
    const size_t first = i * bits;
    const unsigned low = bytes[first / 8];
    const unsigned high = bytes[(first + bits - 1) / 8];
    const unsigned field = ((low | high << 8U) >> (first % 8)) & ((1U << bits) - 1);
    out[i] = static_cast<uint8_t>((field ^ signBit) - signBit);
  }
  return codes;
}

PackedTensor pack(const Tensor& codes, const NarrowType& type) {
  const auto bits = static_cast<unsigned>(type.bits);
  const Tensor dense = codes.dense();
  const auto* in = static_cast<const uint8_t*>(dense.rawData());
  const Tensor bytes = Tensor::allocate(DataType::U8, {type.packedBytes(codes.size())});
  auto* out = bytes.mutableData<uint8_t>();
  std::fill_n(out, bytes.size(), 0);
  for (size_t i = 0, count = codes.size(); i < count; ++i) {
    const size_t first = i * bits;
    const unsigned field = (in[i] & ((1U << bits) - 1)) << (first % 8);
    out[first / 8] |= static_cast<uint8_t>(field);
    out[(first + bits - 1) / 8] |= static_cast<uint8_t>(field >> 8U);
  }
  return {.type = &type, .shape = codes.shape(), .bytes = bytes};
}

}  // namespace warpweld::importer
