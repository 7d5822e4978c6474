#include "compiler/onnx/narrow_values.hpp"

#include <cmath>

namespace warpweld::importer {
namespace {

using Kind = NarrowType::Kind;

constexpr int f32MantissaBits = 23;
constexpr int f32Bias = 127;

int signBit(const NarrowType& type) { return 1 << (type.bits - 1); }

/// The code of the largest finite number. For an IEEE float, the next is that of infinity.
int largestCode(const NarrowType& type) {
  if (type.kind == Kind::Ieee) return signBit(type) - 1 - (1 << type.mantissaBits);
  return signBit(type) - (type.kind == Kind::Finite ? 2 : 1);
}

double valueOf(int code, const NarrowType& type) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (type.kind == Kind::PowerOfTwo) return code == 255 ? nan : std::ldexp(1, code - type.exponentBias);
  if (type.kind == Kind::FiniteUnsignedZero && code == signBit(type)) return nan;
  const double sign = code >= signBit(type) ? -1 : 1;
  const int magnitude = code % signBit(type);
  if (magnitude > largestCode(type))
    return std::copysign(type.kind == Kind::Ieee && magnitude == largestCode(type) + 1 ? infinity : nan,
                         sign);
  const int unit = 1 << type.mantissaBits;
  const int exponent = std::max(magnitude / unit, 1);
  return sign *
         std::ldexp(magnitude - (exponent - 1) * unit, exponent - type.exponentBias - type.mantissaBits);
}

Value bitcast(Value x, DataType type) {
  return x.graph().create(ww::BitcastOp::getOperationName(), type, x.extents(), {&x, 1});
}

/// The biased exponent that `magnitude` has as an f32.
Value exponentOf(Value magnitude) {
  return shiftRight(bitcast(cast(magnitude, DataType::F32), DataType::I32), f32MantissaBits);
}

/// 2 to the power of `exponent`, which must give a normal f32.
Value powerOfTwo(Value exponent, DataType type) {
  return cast(bitcast(shiftLeft(exponent + f32Bias, f32MantissaBits), DataType::F32), type);
}

/// Rounds to the nearest float of `type`, and ties to even. The magnitude is scaled so that one step of the
/// mantissa is 1. A mantissa that rounds up to a power of two then carries into the exponent by itself.
Value encodeFloat(Value x, const NarrowType& type, bool saturate) {
  const int largest = largestCode(type);
  const int leastExponent = 1 - type.exponentBias;
  const Value magnitude = where(isNaN(x), 0, min(abs(x), 2 * valueOf(largest, type)));
  const Value exponent = max(exponentOf(magnitude) - f32Bias, leastExponent);
  const Value steps = round(magnitude * powerOfTwo(type.mantissaBits - exponent, x.type()));
  const Value rounded = shiftLeft(exponent - leastExponent, type.mantissaBits) + cast(steps, DataType::I32);
  const Value sign = cast(bitcast(cast(x, DataType::F32), DataType::I32) < 0, DataType::I32) * signBit(type);
  if (type.kind == Kind::NumbersOnly)
    return where(isNaN(x), signBit(type) - sign, min(rounded, largest) + sign);
  const Value code = min(rounded, saturate ? largest : largest + 1);
  if (type.kind == Kind::FiniteUnsignedZero)
    return where(isNaN(x), signBit(type), where(equal(code, 0), 0, code | sign));
  return where(isNaN(x), signBit(type) - (type.kind == Kind::Ieee ? 2 : 1), code) | sign;
}

Value encodePowerOfTwo(const Node& node, Value x, bool saturate) {
  enum class Mode : uint8_t { Up, Down, Nearest };
  const Mode mode =
      node.choice<Mode>("round_mode", {{"up", Mode::Up}, {"down", Mode::Down}, {"nearest", Mode::Nearest}});
  constexpr int largest = 254;
  constexpr int nanCode = 255;
  // The smallest power is subnormal in f32, so this works in f64.
  constexpr int f64MantissaBits = 52;
  constexpr int f64Bias = 1023;
  const Value bits = bitcast(abs(cast(x, DataType::F64)), DataType::I64);
  const int64_t unit = int64_t{1} << f64MantissaBits;
  const int64_t added = mode == Mode::Up ? unit - 1 : mode == Mode::Nearest ? unit / 2 : 0;
  const Value code = shiftRight(bits + added, f64MantissaBits) - (f64Bias - f32Bias);
  if (saturate) return where(isNaN(x), nanCode, clip(code, 0, largest));
  return where(isNaN(x) | (code < 0) | (code > largest), nanCode, code);
}

}  // namespace

Item narrowConstant(Graph& graph, const PackedTensor& packed) {
  const Tensor codes = unpack(packed);
  return Item::narrow(packed.type->bits <= 4 ? graph.fourBitConstant(codes) : graph.constant(codes),
                      packed.type);
}

Item narrowInput(Value bytes, const NarrowType& type) {
  if (type.bits == 8) return Item::narrow(bytes, &type);
  const Value field = bytes & ((1 << type.bits) - 1);
  return Item::narrow(type.kind == Kind::Signed ? (field ^ signBit(type)) - signBit(type) : field, &type);
}

Value numbersOf(const Item& item) {
  const NarrowType* type = item.narrowType();
  const Value codes = item.codes();
  if (type == nullptr || type->isInteger()) return codes;
  // The table has an entry for every byte, so that no index can be out of range.
  std::vector<double> table(256);
  for (int code = 0; code < 1 << type->bits; ++code) table[code] = valueOf(code, *type);
  return gather(codes.graph().constant(DataType::F32, {256}, table), {cast(codes, DataType::I32)});
}

Item castToNarrow(const Node& node, Value x, const NarrowType& type) {
  // An integer that does not fit keeps its low bits.
  if (type.isInteger()) return narrowInput(cast(cast(x, DataType::I64), type.codeType()), type);
  x = x.type() == DataType::F64 ? x : cast(x, DataType::F32);
  const bool saturate = node.flag("saturate", true);
  const Value codes =
      type.kind == Kind::PowerOfTwo ? encodePowerOfTwo(node, x, saturate) : encodeFloat(x, type, saturate);
  return Item::narrow(cast(codes, DataType::U8), &type);
}

}  // namespace warpweld::importer
