// Pointwise arithmetic, comparisons and logic.

#include <format>
#include <numbers>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// Before opset 7, an attribute could say where the second operand's axes lie among the first's.
Value secondOperand(const Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (!node.flag("broadcast") || !node.hasAttr("axis")) return b;
  return placeAt(b, a.axis(node.attr<int64_t>("axis")), a.rank());
}

template <Value (*Combine)(Operand, Operand)>
Value binary(const Node& node) {
  return Combine(node.input(0), secondOperand(node));
}

template <Value (*Combine)(Operand, Operand)>
Value variadic(const Node& node) {
  const Values inputs = node.inputs();
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs.front(), Combine);
}

/// The sum of all inputs, in f32 if they are f16 or bf16.
Value wideSum(const Values& inputs) {
  Value total = widen(inputs.front());
  for (const Value input : llvm::drop_begin(inputs)) {
    if (input.type() != inputs.front().type())
      invalid(std::format("{} and {} must have the same type", inputs.front().describe(), input.describe()));
    total = total + widen(input);
  }
  return total;
}

Value sumOfInputs(const Node& node) {
  const Values inputs = node.inputs();
  return inputs.size() == 2 ? inputs[0] + inputs[1] : cast(wideSum(inputs), inputs.front().type());
}

Value meanOfInputs(const Node& node) {
  const Values inputs = node.inputs();
  return cast(wideSum(inputs) / inputs.size(), inputs.front().type());
}

Value mod(const Node& node) {
  const Value divisor = node.input(1);
  const Value rest = node.input(0) % divisor;
  if (node.flag("fmod") || isUnsigned(rest.type())) return rest;
  const Value floored = where(~equal(rest, 0) & ((rest < 0) ^ (divisor < 0)), rest + divisor, rest);
  if (!isFloat(rest.type())) return floored;
  return where(equal(rest, 0), where(divisor < 0, -0.0, node.graph().splat(rest.type(), {}, 0)), floored);
}

/// An exact integer power, by repeated squaring. Above an exponent of 63 only the bases 0, 1 and -1 do not
/// overflow, and for those only the exponent's parity matters.
Value integerPower(Value base, Value exponent) {
  const Value magnitude = abs(exponent);
  const Value count = where(magnitude > 63, 62 + (magnitude & 1), magnitude);
  Value result = where(equal(count & 1, 0), 1, base);
  for (int bit = 2; bit < 64; bit *= 2) {
    base = base * base;
    result = where(equal(count & bit, 0), result, result * base);
  }
  return result;
}

Value power(const Node& node) {
  const Value base = node.input(0);
  const Value exponent = secondOperand(node);
  if (isFloat(base.type())) return cast(pow(widen(base), cast(exponent, widen(base).type())), base.type());
  if (!isFloat(exponent.type())) {
    return where((exponent < 0) & ~equal(abs(base), 1), 0, integerPower(base, exponent));
  }
  const Value real = pow(cast(base, DataType::F64), cast(exponent, DataType::F64));
  // A whole result must not be truncated to the number below it by an error in its last place.
  return cast(where(abs(real - round(real)) < abs(real) * 1e-14, round(real), real), base.type());
}

Value bitShift(const Node& node) {
  node.attr<std::string>("direction");
  const Value x = node.input(0);
  const Value count = node.input(1);
  if (node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})) return shiftLeft(x, count);
  // A negative number is filled with ones.
  return isUnsigned(x.type()) ? shiftRight(x, count)
                              : where(x < 0, ~shiftRight(~x, count), shiftRight(x, count));
}

Value clipNode(const Node& node) {
  Value x = node.input(0);
  if (node.hasAttr("min")) x = max(x, node.attr<double>("min"));
  if (node.has(1)) x = max(x, reshape(node.input(1), {}));
  if (node.hasAttr("max")) x = min(x, node.attr<double>("max"));
  if (node.has(2)) x = min(x, reshape(node.input(2), {}));
  return x;
}

Value isInf(const Node& node) {
  const Value x = node.input(0);
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  if (negative == positive)
    return positive ? equal(abs(x), infinity) : node.graph().splat(DataType::Bool, x.extents(), 0);
  return equal(x, positive ? infinity : -infinity);
}

Value sign(Value x) { return where(x > 0, 1, isUnsigned(x.type()) ? x : where(x < 0, -1, x)); }

/// `magnitude`, with the sign of `x`.
Value signedLike(Value magnitude, Value x) { return where(x < 0, -magnitude, magnitude); }

/// log(1 + x). The quotient makes up for what rounding the sum lost.
Value log1p(Value x) {
  const Value sum = 1 + x;
  return where(equal(sum, 1) | equal(sum, infinity), x, log(sum) * (x / (sum - 1)));
}

/// exp(x) - 1. Near 0, the quotient makes up for what rounding the exponential lost.
Value expm1(Value x) {
  const Value e = exp(x);
  return where(equal(e, 1), x, where(abs(x) < 1, (e - 1) * (x / log(e)), e - 1));
}

/// log(exp(a) + exp(b)).
Value logAddExp(Value a, Value b) {
  const Value larger = max(a, b);
  return where(equal(abs(larger), infinity), larger, larger + log1p(exp(-abs(a - b))));
}

/// A scan whose reach doubles with each step.
Value logCumSumExp(const Node& node, Value x) {
  const int64_t axis = x.axis(node.attr("axis", 0));
  for (int64_t reach = 1; decideAtLeast(x.extent(axis), reach + 1); reach *= 2) {
    Extents low(x.rank());
    Extents high(x.rank());
    low[axis] = reach;
    high[axis] = -reach;
    x = logAddExp(x, pad(x, low, high, ww::PadMode::Constant, -infinity));
  }
  return x;
}

/// The arctangent. Halving the angle twice leaves a tangent under 0.2, whose power series converges quickly.
Value atan(Value x) {
  const Value steep = abs(x) > 1;
  Value t = where(steep, 1 / abs(x), abs(x));
  for (int i = 0; i < 2; ++i) t = t / (1 + sqrt(1 + t * t));
  const int terms = x.type() == DataType::F64 ? 12 : 6;
  const Value square = t * t;
  Value series = x.graph().splat(x.type(), {}, 1.0 / (2 * terms - 1));
  for (int k = terms - 2; k >= 0; --k) series = 1.0 / (2 * k + 1) - square * series;
  const Value angle = 4 * t * series;
  return signedLike(where(steep, std::numbers::pi / 2 - angle, angle), x);
}

/// Squares exp(|x| / 2), since exp(|x|) overflows before cosh(x) does.
Value cosh(Value x) {
  const Value root = exp(0.5 * abs(x));
  return 0.5 * root * root + 0.5 / (root * root);
}

/// Past this, x * x may overflow, and adding 1 to it changes nothing.
constexpr double huge = 1e9;

Value asinh(Value x) {
  const Value a = abs(x);
  return signedLike(where(a > huge, log(a) + std::numbers::ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))), x);
}

Value acosh(Value x) {
  return where(x > huge, log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Value atanh(Value x) { return signedLike(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x); }

}  // namespace

void addArithmetic(Registry& registry) {
  registry.add("Add", binary<operator+ >);
  registry.add("Sub", binary<operator- >);
  registry.add("Mul", binary<operator*>);
  registry.add("Div", binary<operator/ >);
  registry.add("Mod", mod);
  registry.add("Pow", power);
  registry.add("Sum", sumOfInputs);
  registry.add("Min", variadic<min>);
  registry.add("Max", variadic<max>);
  registry.add("Mean", meanOfInputs);
  registry.add("Clip", clipNode);

  registry.add("Equal", binary<equal>);
  registry.add("Less", binary<(operator<)>);
  registry.add("LessOrEqual", binary<(operator<=)>);
  registry.add("Greater", binary<(operator>)>);
  registry.add("GreaterOrEqual", binary<(operator>=)>);
  registry.add("IsNaN", isNaN);
  registry.add("IsInf", isInf);
  registry.add("Where", [](const Node& node) { return where(node.input(0), node.input(1), node.input(2)); });

  for (const std::string prefix : {"", "Bitwise"}) {
    registry.add(prefix + "And", binary<operator&>);
    registry.add(prefix + "Or", binary<operator| >);
    registry.add(prefix + "Xor", binary<operator^ >);
    registry.add(prefix + "Not", operator~);
  }
  registry.add("BitShift", bitShift);

  registry.add("Abs", abs);
  registry.add("Neg", operator-);
  registry.add("Sign", sign);
  registry.add("Floor", floor);
  registry.add("Ceil", ceil);
  registry.add("Round", round);
  registry.add("Reciprocal", [](Value x) { return 1 / x; });
  registry.add("Sqrt", sqrt);
  registry.add("Exp", exp);
  registry.add("Log", log);
  registry.add("Erf", [](Value x) {
    return isFloat(x.type()) ? erf(x) : cast(erf(cast(x, DataType::F64)), x.type());
  });
  registry.add("Sin", sin);
  registry.add("Cos", cos);
  registry.addFormula("Tan", [](Value x) { return sin(x) / cos(x); });
  registry.addFormula("Atan", atan);
  registry.addFormula("Asin", [](Value x) { return atan(x / sqrt((1 - x) * (1 + x))); });
  registry.addFormula("Acos", [](Value x) { return 2 * atan(sqrt(1 - x) / sqrt(1 + x)); });
  registry.addFormula("Cosh", cosh);
  registry.addFormula("Sinh", [](Value x) { return tanh(x) * cosh(x); });
  registry.addFormula("Asinh", asinh);
  registry.addFormula("Acosh", acosh);
  registry.addFormula("Atanh", atanh);
  registry.addFormula("Softplus", [](Value x) { return max(x, 0) + log1p(exp(-abs(x))); });
  registry.addFormula("Log1p", log1p).takes(1);
  registry.addFormula("Expm1", expm1).takes(1);
  registry.addFormula("LogCumSumExp", logCumSumExp).takes(1, "axis");
}

}  // namespace warpweld::importer
