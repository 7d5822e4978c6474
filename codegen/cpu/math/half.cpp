#include "codegen/cpu/math/functions.hpp"

namespace warpweld::cpu::math {
namespace {

constexpr int extraBits = 23 - 10;
/// The difference of the two biases, in an F32's exponent field.
constexpr int32_t biasGap = (127 - 15) << 23;
constexpr int32_t halfSign = 0x8000;
constexpr int32_t halfInfinity = 0x7c00;
constexpr int32_t halfNan = 0x7e00;
constexpr int32_t smallestNormalHalf = 0x0400;

}  // namespace

Expr widenHalf(Expr half) {
  const Expr bits = cast(Type::I32, bitcast(Type::U16, half));
  const Expr size = masked(bits, halfSign - 1);
  const Expr normal = (size << extraBits) + biasGap;
  const Expr large = fromBits(select(size < halfInfinity, normal, normal + biasGap));
  const Expr result = select(size < smallestNormalHalf, cast(Type::F32, size) * 0x1p-24, large);
  return flipSign(result, fromBits(bits << 16));
}

Expr narrowToHalf(Expr single) {
  const Expr a = magnitude(single);
  const Expr bits = bitcast(Type::I32, a);
  const Expr justUnderHalf = masked(bits >> extraBits, 1) + ((1 << (extraBits - 1)) - 1);
  const Expr normal = (bits - biasGap + justUnderHalf) >> extraBits;
  // The last bit of 0.5 is worth the smallest F16, so the addition does the rounding.
  const Expr subnormal = masked(bitcast(Type::I32, a + 0.5), 0xffff);
  const Expr beyond = select(equal(a, a), like(bits, halfInfinity), like(bits, halfNan));
  const Expr size = select(a < 0x1p-14, subnormal, select(a < 0x1p16, normal, beyond));
  return bitcast(Type::F16, cast(Type::U16, size | masked(bitcast(Type::I32, single) >> 16, halfSign)));
}

}  // namespace warpweld::cpu::math
