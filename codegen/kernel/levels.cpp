#include "codegen/kernel/levels.hpp"

namespace warpweld::kernel {
namespace {

/// Adding this to a small f32 rounds it to even, and leaves the integer in the sum's low bits.
constexpr double roundingBias = 0x1.8p23;

/// The integer `value` in the type of `model`.
Expr converted(Expr value, Expr model) {
  return value.isConstant() ? model.context().integer(model.type(), value.integer())
                            : cast(model.type(), value);
}

/// `value / scale`, held within the levels. Written so, each limit is one instruction, and NaN meets the
/// lower.
Expr clampedSteps(Expr value, Expr scale, Expr zero) {
  const auto limit = [&](Op combiner) {
    const Expr level = identityOf(value.context(), combiner, zero.type());
    return zero.isConstant() ? like(value, static_cast<double>(level.integer() - zero.integer()))
                             : converted(level, value) - cast(value.type(), zero);
  };
  const Expr low = limit(Op::Max);
  const Expr high = limit(Op::Min);
  Expr steps = scale == like(scale, 1) ? value : value / scale;
  steps = select(steps > low, steps, low);
  return select(steps < high, steps, high);
}

}  // namespace

Expr quantize(Expr value, Expr scale, Expr zero) {
  const Expr steps = clampedSteps(value, scale, zero);
  if (steps.type() != Type::F32) return cast(zero.type(), apply(Op::Round, {steps}) + converted(zero, steps));
  // Only an even zero point may be added before rounding.
  if (zero.isConstant() && zero.integer() % 2 == 0)
    return cast(zero.type(),
                bitcast(Type::I32, steps + (roundingBias + static_cast<double>(zero.integer()))));
  return cast(zero.type(), bitcast(Type::I32, steps + roundingBias) + cast(Type::I32, zero));
}

Expr dequantize(Expr level, Expr scale, Expr zero) {
  const Expr real = cast(scale.type(), level);
  return (zero == like(zero, 0) ? real : real - converted(zero, scale)) * scale;
}

Expr centredLevel(Expr value, Expr scale, Expr zero) {
  // Subtracting the bias again gives 0 for a small negative value, where Round would give -0.
  const double bias = value.type() == Type::F32 ? roundingBias : 0x1.8p52;
  return (clampedSteps(value, scale, zero) + bias) - bias;
}

}  // namespace warpweld::kernel
