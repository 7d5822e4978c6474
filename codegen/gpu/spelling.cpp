#include "codegen/gpu/spelling.hpp"

#include <llvm/ADT/STLExtras.h>

#include <array>
#include <bit>
#include <cmath>
#include <format>

#include "codegen/gpu/extents.hpp"
#include "codegen/gpu/fields.hpp"
#include "runtime/extent/symbols.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Range;

bool isNarrow(Range range) { return range.low > INT32_MIN && range.high < INT32_MAX; }

/// The type that an integer's arithmetic wraps in.
std::string_view wrapping(Type type) {
  return kernel::bitsOf(type) == 64 ? "unsigned long long" : "unsigned";
}

std::string spellFloat(Type type, double value) {
  const bool single = type == Type::F32;
  if (!std::isfinite(value)) {
    if (single)
      return std::format("ww_bit_cast<float>({:#x}u)", std::bit_cast<uint32_t>(static_cast<float>(value)));
    return std::format("ww_bit_cast<double>({:#x}ull)", std::bit_cast<uint64_t>(value));
  }
  std::string text = single ? std::format("{}", static_cast<float>(value)) : std::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (single) text += 'f';
  return std::signbit(value) ? "(" + text + ")" : text;
}

std::string call(std::string_view function, Type type, std::string_view arguments) {
  return std::format("{}{}({})", function, type == Type::F32 ? "f" : "", arguments);
}

std::string_view symbolOf(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div: return "/";
    case Op::Rem: return "%";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    case Op::ShiftLeft: return "<<";
    case Op::ShiftRight: return ">>";
    case Op::Equal: return "==";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    default: throw Error(ErrorKind::Internal, std::format("the GPU printer met op {}", static_cast<int>(op)));
  }
}

std::string spellUnary(Op op, Type type, const std::string& a) {
  const bool real = isFloat(type);
  switch (op) {
    case Op::Abs:
      if (real) return call("fabs", type, a);
      return isUnsigned(type) ? a : std::format("{} < 0 ? {} : {}", a, spellUnary(Op::Neg, type, a), a);
    case Op::Neg: return real ? "-" + a : spellBinary(Op::Sub, type, "0", a);
    case Op::Not: return type == Type::Bool ? "!" + a : std::format("({})~{}", spell(type), a);
    case Op::Floor: return call("floor", type, a);
    case Op::Ceil: return call("ceil", type, a);
    case Op::Round: return call("rint", type, a);
    case Op::Sqrt: return call("sqrt", type, a);
    case Op::Exp: return call("exp", type, a);
    case Op::Log: return call("log", type, a);
    case Op::Tanh: return call("tanh", type, a);
    case Op::Sigmoid: return std::format("1 / (1 + {})", call("exp", type, "-" + a));
    case Op::Erf: return call("erf", type, a);
    case Op::Sin: return call("sin", type, a);
    case Op::Cos: return call("cos", type, a);
    default: throw Error(ErrorKind::Internal, std::format("the GPU printer met op {}", static_cast<int>(op)));
  }
}

std::string spellAffine(Expr node, llvm::ArrayRef<std::string> operands) {
  // A partial sum may be larger than the whole.
  int64_t bound = std::abs(node.integer());
  for (const auto [operand, coefficient] : llvm::zip(node.operands(), node.coefficients()))
    bound += std::abs(coefficient) * std::max(std::abs(operand.range().low), std::abs(operand.range().high));
  // With symbolic extents the ranges say little, but the whole is known to fit. So the terms may wrap.
  const bool wraps = !isNarrow({0, bound}) && node.isSymbolic() && isNarrow(node.range());
  const std::string_view suffix = wraps ? "u" : isNarrow({0, bound}) ? "" : "ll";
  std::string text;
  auto append = [&](int64_t factor, const std::string& term) {
    if (factor < 0) text += text.empty() ? "-" : " - ";
    if (factor > 0 && !text.empty()) text += " + ";
    text += term;
  };
  for (const auto [operand, coefficient] : llvm::zip(operands, node.coefficients())) {
    const bool plain = std::abs(coefficient) == 1 && (suffix.empty() || (wraps && !text.empty()));
    append(coefficient, plain ? operand : std::format("{} * {}{}", operand, std::abs(coefficient), suffix));
  }
  if (wraps) text = std::format("(int)({})", text);
  if (node.integer() != 0) append(node.integer(), std::to_string(std::abs(node.integer())));
  return text;
}

/// Divides without a sign, which is cheaper and rounds down, after a shift by whole periods.
std::string spellDivision(Expr node, const std::string& operand) {
  const int64_t divisor = node.integer();
  Range range = node.operand(0).range();
  // A symbolic index's range may reach much further below 0 than its bounds do.
  if (node.isSymbolic()) range.low = std::max(range.low, provedRange(node.operand(0).bounds().low).low);
  const int64_t periods = range.low < 0 ? ceilDiv(-range.low, divisor) : 0;
  const bool narrow = isNarrow({range.low, range.high + periods * divisor}) &&
                      isNarrow({0, std::max(periods, int64_t{1}) * divisor});
  const std::string shifted =
      periods == 0 ? operand : std::format("({} + {}{})", operand, periods * divisor, narrow ? "" : "ll");
  std::string text = std::format("({}){} {} {}", wrapping(narrow ? Type::U32 : Type::U64), shifted,
                                 node.op() == Op::FloorDiv ? "/" : "%", divisor);
  if (periods == 0 || node.op() == Op::FloorMod) return text;
  return std::format("({})({}) - {}", narrow ? "int" : "long long", text, periods);
}

std::string spellCast(Expr node, const std::string& operand) {
  if (node.operand(0).type() == Type::F16) return std::format("ww_f16_to_f32({})", operand);
  if (node.type() == Type::F16) return std::format("ww_f32_to_f16({})", operand);
  if (node.type() == Type::BF16) return std::format("ww_f32_to_bf16({})", operand);
  return std::format("({}){}", spellTypeOf(node), operand);
}

}  // namespace

std::string_view spell(Type type) {
  static constexpr std::array<std::string_view, 14> names{"bool",
                                                          "signed char",
                                                          "short",
                                                          "int",
                                                          "long long",
                                                          "unsigned char",
                                                          "unsigned short",
                                                          "unsigned",
                                                          "unsigned long long",
                                                          "unsigned short",
                                                          "unsigned short",
                                                          "float",
                                                          "double",
                                                          "int"};
  return names.at(static_cast<size_t>(type));
}

std::string spellPointer(Type type, bool written) {
  return std::format("{}{}*", written ? "" : "const ", spell(type));
}

std::string_view spellIndexType(Range range) { return isNarrow(range) ? "int" : "long long"; }

std::string_view spellTypeOf(Expr node) {
  return node.type() == Type::Index ? spellIndexType(node.range()) : spell(node.type());
}

std::string spellConstant(Expr constant) {
  const Type type = constant.type();
  const int64_t value = constant.integer();
  if (isFloat(type)) return spellFloat(type, constant.real());
  if (type == Type::Bool) return value != 0 ? "true" : "false";
  if (type == Type::U32) return std::format("{}u", static_cast<uint32_t>(value));
  if (type == Type::U64) return std::format("{}ull", static_cast<uint64_t>(value));
  if (value == INT64_MIN) return "(-9223372036854775807ll - 1)";
  if (type == Type::I32 && value == INT32_MIN) return "(-2147483647 - 1)";
  if (type != Type::Index && kernel::bitsOf(type) < 32) return std::format("({}){}", spell(type), value);
  const std::string text = std::format("{}{}", value, type == Type::I64 ? "ll" : "");
  return value < 0 ? "(" + text + ")" : text;
}

std::string spellBinary(Op op, Type type, std::string_view a, std::string_view b) {
  if (op == Op::Min || op == Op::Max) {
    const std::string keep = std::format("{} {} {}", a, op == Op::Min ? "<=" : ">=", b);
    if (isFloat(type))
      return fillIn("{keep} || {a} != {a} ? {a} : {b}", {{"keep", keep}, {"a", a}, {"b", b}});
    return std::format("{} ? {} : {}", keep, a, b);
  }
  if (isFloat(type) && (op == Op::Rem || op == Op::Pow))
    return call(op == Op::Rem ? "fmod" : "pow", type, std::format("{}, {}", a, b));
  const bool mayOverflow = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::ShiftLeft;
  if (mayOverflow && !isFloat(type) && type != Type::Index && spell(type) != wrapping(type))
    return fillIn(
        "({type})(({wrapping}){a} {op} ({wrapping}){b})",
        {{"type", spell(type)}, {"wrapping", wrapping(type)}, {"a", a}, {"op", symbolOf(op)}, {"b", b}});
  return std::format("{} {} {}", a, symbolOf(op), b);
}

std::string spellOperation(Expr node, llvm::ArrayRef<std::string> operands) {
  switch (node.op()) {
    case Op::Affine: return spellAffine(node, operands);
    case Op::FloorDiv:
    case Op::FloorMod: return spellDivision(node, operands[0]);
    case Op::Cast: return spellCast(node, operands[0]);
    case Op::Bitcast: return std::format("ww_bit_cast<{}>({})", spell(node.type()), operands[0]);
    case Op::Select: return std::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Op::Fma:
      return call("fma", node.type(), std::format("{}, {}, {}", operands[0], operands[1], operands[2]));
    case Op::Scalar: return spellExtent(node.context(), node.scalar());
    case Op::Div:
    case Op::Rem:
      if (node.type() != Type::Index || !isNarrow(node.operand(0).range())) break;
      return (node.op() == Op::Div ? spellQuotient : spellRemainder)(node.context(), operands[0],
                                                                     node.operand(1).scalar());
    default: break;
  }
  if (operands.size() == 1) return spellUnary(node.op(), node.type(), operands[0]);
  const bool widens = node.op() == Op::Mul && node.type() == Type::Index && !isNarrow(node.range());
  return spellBinary(node.op(), node.operand(0).type(), (widens ? "(long long)" : "") + operands[0],
                     operands[1]);
}

}  // namespace warpweld::gpu
