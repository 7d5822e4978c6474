#include "codegen/kernel/scalar.hpp"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringSwitch.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "codegen/kernel/levels.hpp"
#include "compiler/ir/graph.hpp"

namespace warpweld::kernel {
namespace {

/// `saturatingCast` from f32 to a type of at most 16 bits, as at the end of most work on pictures. A
/// rounding, and clamps that saturating makes needless, are taken into it.
Expr castToNarrow(Expr value, Type type) {
  const auto limit = [&](Op combiner) {
    return static_cast<double>(identityOf(value.context(), combiner, type).integer());
  };
  const double low = limit(Op::Max);
  const double high = limit(Op::Min);
  const auto isNeedless = [&](Expr clamp) {
    if ((clamp.op() != Op::Min && clamp.op() != Op::Max) || !clamp.operand(1).isConstant()) return false;
    return clamp.op() == Op::Min ? clamp.operand(1).real() >= high : clamp.operand(1).real() <= low;
  };
  bool rounds = false;
  for (; value.op() == Op::Round || isNeedless(value); value = value.operand(0))
    rounds |= value.op() == Op::Round;
  // A level that was only moved needs no conversion.
  if (value.op() == Op::Cast && value.operand(0).type() == type) return value.operand(0);
  if (!isUnsigned(type)) value = select(equal(value, value), value, like(value, 0));
  if (rounds) return quantize(value, like(value, 1), value.context().integer(type, 0));
  value = select(value > low, value, like(value, low));
  return cast(type, select(value < high, value, like(value, high)));
}

/// Converts a float to an integer type. Values out of range saturate, and NaN becomes 0.
Expr saturatingCast(Expr value, Type type) {
  if (value.type() == Type::F32 && bitsOf(type) <= 16) return castToNarrow(value, type);
  Context& context = value.context();
  const double limit = std::ldexp(1.0, bitsOf(type) - (isUnsigned(type) ? 0 : 1));
  const double lowest = isUnsigned(type) ? 0 : -limit;
  const Expr inRange = (value >= lowest) & (value < limit);
  const Expr whole = cast(type, select(inRange, value, like(value, 0)));
  return select(value >= limit, identityOf(context, Op::Min, type),
                select(value < lowest, identityOf(context, Op::Max, type), whole));
}

/// Integer Div or Rem that cannot trap: a divisor of 0 gives 0, and the lowest value over -1 wraps.
Expr divideIntegers(Op op, Expr a, Expr b) {
  const Expr zero = like(a, 0);
  const Expr isSigned = a.context().boolean(!isUnsigned(a.type()));
  const Expr byZero = b.isConstant() ? a.context().boolean(b.integer() == 0) : equal(b, zero);
  const Expr byMinusOne =
      isSigned & (b.isConstant() ? a.context().boolean(b.integer() == -1) : equal(b, like(a, -1)));
  const Expr plain = apply(op, {a, select(byZero | byMinusOne, like(a, 1), b)});
  return op == Op::Rem ? plain : select(byZero, zero, select(byMinusOne, zero - a, plain));
}

/// A logical shift. A count that is negative, or at least the width, gives 0.
Expr shift(Op op, Expr value, Expr count) {
  const Type type = value.type();
  const auto distance = static_cast<int>(Type::U8) - static_cast<int>(Type::I8);
  const Type bits = isUnsigned(type) ? type : static_cast<Type>(static_cast<int>(type) + distance);
  const Expr zero = value.context().integer(bits, 0);
  const Expr inRange = cast(bits, count) < bitsOf(type);
  return cast(
      type, select(inRange, apply(op, {cast(bits, value), select(inRange, cast(bits, count), zero)}), zero));
}

/// The kernel op for a pointwise graph op, or Op::Constant if there is none.
Op plainOp(mlir::Operation* op) {
  // clang-format off
  return llvm::StringSwitch<Op>(op->getName().stripDialect())
      .Case("abs", Op::Abs).Case("neg", Op::Neg).Case("floor", Op::Floor).Case("ceil", Op::Ceil)
      .Case("round", Op::Round).Case("sqrt", Op::Sqrt).Case("exp", Op::Exp).Case("log", Op::Log)
      .Case("tanh", Op::Tanh).Case("sigmoid", Op::Sigmoid).Case("erf", Op::Erf).Case("sin", Op::Sin)
      .Case("cos", Op::Cos).Case("logical_not", Op::Not).Case("add", Op::Add).Case("sub", Op::Sub)
      .Case("mul", Op::Mul).Case("div", Op::Div).Case("rem", Op::Rem).Case("pow", Op::Pow)
      .Case("min", Op::Min).Case("max", Op::Max).Case("logical_and", Op::And).Case("logical_or", Op::Or)
      .Case("logical_xor", Op::Xor).Case("shift_left", Op::ShiftLeft).Case("shift_right", Op::ShiftRight)
      .Case("equal", Op::Equal).Case("less", Op::Less).Case("less_equal", Op::LessEqual)
      .Case("where", Op::Select).Case("cast", Op::Cast).Default(Op::Constant);
  // clang-format on
}

}  // namespace

Type computeType(DataType type) {
  return type == DataType::F16 || type == DataType::BF16 ? Type::F32 : typeOf(type);
}

Expr widen(Expr stored) {
  if (stored.type() == Type::BF16)
    return bitcast(Type::F32, binary(Op::ShiftLeft, cast(Type::U32, bitcast(Type::U16, stored)), 16));
  return stored.type() == Type::F16 ? cast(Type::F32, stored) : stored;
}

Expr withoutWidening(Expr value) {
  if (value.op() == Op::Cast && value.operand(0).type() == Type::F16) return value.operand(0);
  if (value.op() == Op::Bitcast && value.operand(0).op() == Op::ShiftLeft) {
    const Expr bits = value.operand(0).operand(0);
    if (bits.op() == Op::Cast && bits.operand(0).type() == Type::U16 &&
        widen(bitcast(Type::BF16, bits.operand(0))) == value)
      return bitcast(Type::BF16, bits.operand(0));
  }
  return value;
}

Expr narrow(Expr value, DataType type) {
  if (const Expr stored = withoutWidening(value); stored.type() == typeOf(type)) return stored;
  if (type != DataType::BF16) return cast(typeOf(type), value);
  const Expr bits = bitcast(Type::U32, value);
  const Expr odd = binary(Op::And, binary(Op::ShiftRight, bits, 16), 1);
  const Expr rounded = select(equal(value, value), bits + odd + 0x7fff, binary(Op::Or, bits, 0x400000));
  return bitcast(Type::BF16, cast(Type::U16, binary(Op::ShiftRight, rounded, 16)));
}

Expr convert(Expr value, DataType type) {
  const Type target = typeOf(type);
  if (isFloat(value.type()) && !isFloat(target) && target != Type::Bool) return saturatingCast(value, target);
  return widen(narrow(cast(computeType(type), value), type));
}

Expr lowerPointwise(mlir::Operation* op, llvm::ArrayRef<Expr> operands) {
  if (auto bits = mlir::dyn_cast<ww::BitcastOp>(op))
    return widen(
        bitcast(typeOf(ww::dataType(bits)), narrow(operands.front(), ww::dataType(bits.getInput()))));
  if (mlir::isa<ww::QuantizeOp>(op)) return quantize(operands[0], operands[1], operands[2]);
  if (mlir::isa<ww::DequantizeOp>(op)) return dequantize(operands[0], operands[1], operands[2]);
  if (op->hasAttr(ww::roundsOperandAttribute))
    return widen(cast(typeOf(ww::dataType(op->getResult(0))), operands[0]));
  const Op plain = plainOp(op);
  const Expr a = operands.front();
  const Expr b = operands.back();
  switch (plain) {
    case Op::Constant:
      throw Error(ErrorKind::Internal, "no kernel code for " + op->getName().getStringRef().str());
    case Op::Cast: return convert(a, ww::dataType(op->getResult(0)));
    case Op::Abs: return isUnsigned(a.type()) ? a : apply(plain, operands);
    case Op::Div:
    case Op::Rem: return isFloat(a.type()) ? apply(plain, operands) : divideIntegers(plain, a, b);
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(plain, a, b);
    default: return apply(plain, operands);
  }
}

Expr constantOf(Context& context, const Tensor& tensor) {
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.rawData(), sizeOf(tensor.type()));
  const Type type = computeType(tensor.type());
  switch (tensor.type()) {
    case DataType::F16:
      return context.real(type,
                          llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, bits)).convertToDouble());
    case DataType::BF16: return context.real(type, std::bit_cast<float>(static_cast<uint32_t>(bits << 16)));
    case DataType::F32: return context.real(type, std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case DataType::F64: return context.real(type, std::bit_cast<double>(bits));
    default: return context.integer(type, static_cast<int64_t>(bits));
  }
}

}  // namespace warpweld::kernel
