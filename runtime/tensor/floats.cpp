#include "runtime/tensor/floats.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

namespace warpweld {
namespace {

/// An f16's fraction has this many bits fewer than an f32's.
constexpr unsigned shorterBy = 13;

float fromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

float fromF16(uint16_t bits) {
  const uint32_t size = bits & 0x7fffU;
  const uint32_t wide = size >= 0x7c00U   ? 0x7f800000U | size << shorterBy
                        : size >= 0x0400U ? (size << shorterBy) + 0x38000000U
                                          : std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F);
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16U);
}

/// These are right only for a value that the narrow type holds exactly.
uint16_t toBf16(float value) { return std::bit_cast<uint32_t>(value) >> 16U; }

uint16_t toF16(float value) {
  const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
  const uint32_t half = size >= 0x38800000U ? std::min((size - 0x38000000U) >> shorterBy, 0x7c00U)
                                            : static_cast<uint32_t>(std::bit_cast<float>(size) * 0x1p24F);
  return half | (toBf16(value) & 0x8000U);
}

template <typename Stored, typename Convert>
void convert(const Tensor& narrow, const Tensor& floats, Convert toFloat) {
  const auto* from = static_cast<const Stored*>(narrow.rawData());
  std::transform(from, from + narrow.size(), floats.mutableData<float>(), toFloat);
}

template <auto Narrow, auto Widen>
Tensor exactly(DataType type, const Tensor& floats) {
  const std::span values(floats.data<float>(), floats.size());
  const auto survives = [](float value) {
    return std::bit_cast<uint32_t>(Widen(Narrow(value))) == std::bit_cast<uint32_t>(value);
  };
  if (!std::ranges::all_of(values, survives)) return {};
  Tensor halves = Tensor::allocate(type, floats.shape());
  std::ranges::transform(values, static_cast<uint16_t*>(halves.mutableRawData()), Narrow);
  return halves;
}

}  // namespace

void widen(const Tensor& narrow, const Tensor& floats) {
  const auto plain = [](auto value) { return static_cast<float>(value); };
  switch (narrow.type()) {
    case DataType::F16: return convert<uint16_t>(narrow, floats, [](uint16_t bits) { return fromF16(bits); });
    case DataType::BF16:
      return convert<uint16_t>(narrow, floats, [](uint16_t bits) { return fromBf16(bits); });
    case DataType::I8: return convert<int8_t>(narrow, floats, plain);
    case DataType::U8: return convert<uint8_t>(narrow, floats, plain);
    case DataType::I16: return convert<int16_t>(narrow, floats, plain);
    default: throw Error(ErrorKind::Internal, narrow.describe() + " does not widen to float32");
  }
}

Tensor asFloats(const Tensor& tensor) {
  if (tensor.type() == DataType::F32) return tensor.dense();
  Tensor floats = Tensor::allocate(DataType::F32, tensor.shape());
  widen(tensor.dense(), floats);
  return floats;
}

Tensor asExactHalves(const Tensor& floats) {
  const Tensor halves = exactly<toF16, fromF16>(DataType::F16, floats);
  return halves.defined() ? halves : exactly<toBf16, fromBf16>(DataType::BF16, floats);
}

}  // namespace warpweld
