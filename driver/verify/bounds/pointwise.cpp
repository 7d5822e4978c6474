#include <bit>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/operations.hpp"
#include "driver/verify/bounds/rules.hpp"
#include "driver/verify/compare.hpp"

namespace warpweld::verifier {
namespace {

using mlir::isa;

/// The inline math functions' error, in roundings: 8 units in the last place.
constexpr double mathRoundings = 16;

/// The error model of an arithmetic op on floats.
struct Rule {
  enum class Kind : uint8_t { Plain, Product, Quotient, Remainder, Power, Wave };
  Kind kind = Kind::Plain;
  double roundings = 0;
  /// IEEE arithmetic has no error where the true result can be represented.
  bool canBeExact = true;
};

Rule ruleOf(mlir::Operation* op) {
  using enum Rule::Kind;
  if (isa<ww::AddOp, ww::SubOp>(op)) return {.roundings = 2};
  if (isa<ww::MulOp>(op)) return {.kind = Product, .roundings = 2};
  if (isa<ww::DivOp>(op)) return {.kind = Quotient, .roundings = 4};
  if (isa<ww::SqrtOp>(op)) return {.roundings = 4};
  if (isa<ww::RemOp>(op)) return {.kind = Remainder};
  if (isa<ww::PowOp>(op)) return {.kind = Power, .roundings = mathRoundings, .canBeExact = false};
  if (isa<ww::SinOp, ww::CosOp>(op)) return {.kind = Wave, .roundings = mathRoundings, .canBeExact = false};
  if (isa<ww::ExpOp, ww::LogOp, ww::TanhOp, ww::SigmoidOp, ww::ErfOp>(op))
    return {.roundings = mathRoundings, .canBeExact = false};
  return {};
}

/// An operand's element and its error.
struct Interval {
  double value;
  double error;
  bool holdsZero() const { return error > 0 && std::fabs(value) <= error; }
};

/// Widens `spread`, the result's change at the ends of the operands' intervals, for what can happen inside
/// the intervals, such as a division by zero.
double withInterior(Rule::Kind kind, Interval a, Interval b, double exact, double spread) {
  if (std::isinf(a.error) || std::isinf(b.error)) return anything;
  switch (kind) {
    case Rule::Kind::Quotient: return b.holdsZero() ? anything : spread;
    case Rule::Kind::Power:
      if (b.error > 0 && a.value < 0) return anything;
      return a.holdsZero() && b.value <= b.error ? anything : spread;
    case Rule::Kind::Wave: return std::min(a.error, 2.0);
    case Rule::Kind::Remainder: {
      const double drift = a.error + std::fabs(a.value / b.value) * b.error + b.error;
      const double margin = std::min(std::fabs(exact), std::fabs(b.value) - std::fabs(exact));
      if (b.holdsZero()) return anything;
      return drift > 0 && drift >= margin ? std::max(spread, 2 * (std::fabs(b.value) + b.error)) : spread;
    }
    default: return spread;
  }
}

/// Whether `value` is the unrounded result. In f64 that is assumed if its low 24 bits are zero.
bool isExact(double exact, double value, DataType type) {
  return exact == value && (type != DataType::F64 || std::countr_zero(std::bit_cast<uint64_t>(value)) >= 24);
}

class ArithmeticError {
 public:
  ArithmeticError(mlir::Operation* op, std::span<const Bounded> operands, const Tensor& result)
      : op_(op),
        rule_(ruleOf(op)),
        type_(result.type()),
        format_(formatOf(type_)),
        sources_{operands.front().value, errorOf(operands.front()), operands.back().value,
                 errorOf(operands.back()), result},
        lhsMoves_(operands.front().error.defined()),
        rhsMoves_(operands.size() > 1 && operands.back().error.defined()) {}

  Tensor operator()() {
    if (rule_.roundings == 0 && !lhsMoves_ && !rhsMoves_) return {};
    Tensor error = Tensor::allocate(DataType::F64, sources_.back().shape());
    reference::forEachChunk(error.size(), [&](int64_t first, size_t count) {
      compute(first, {error.mutableData<double>() + first, count});
    });
    return error;
  }

 private:
  void compute(int64_t first, std::span<double> errors) {
    for (size_t i = 0; i < sources_.size(); ++i) {
      runs_[i].resize(errors.size());
      reference::read<double>(sources_[i], first, runs_[i]);
    }
    const auto& [a, aError, b, bError, value] = runs_;
    std::vector<double> exact(errors.size());
    reference::arithmetic(op_, a, b, exact);
    std::ranges::fill(errors, 0);
    if (lhsMoves_ || rhsMoves_) addCorners(exact, errors);
    for (size_t i = 0; i < errors.size(); ++i) {
      const Interval lhs{.value = a[i], .error = aError[i]};
      const Interval rhs{.value = b[i], .error = bError[i]};
      errors[i] = withRounding(withInterior(rule_.kind, lhs, rhs, exact[i], errors[i]), exact[i], value[i]);
    }
  }

  void addCorners(std::span<const double> exact, std::span<double> spread) const {
    const auto& [a, aError, b, bError, value] = runs_;
    std::vector<double> lhs(a.size());
    std::vector<double> rhs(a.size());
    std::vector<double> moved(a.size());
    for (int corner = 0; corner < 4; ++corner) {
      if ((corner % 2 == 1 && !lhsMoves_) || (corner >= 2 && !rhsMoves_)) continue;
      for (size_t i = 0; i < a.size(); ++i) {
        lhs[i] = corner % 2 == 1 ? a[i] + aError[i] : a[i] - aError[i];
        rhs[i] = corner >= 2 ? b[i] + bError[i] : b[i] - bError[i];
      }
      reference::arithmetic(op_, lhs, rhs, moved);
      for (size_t i = 0; i < a.size(); ++i) spread[i] = std::max(spread[i], distance(moved[i], exact[i]));
    }
  }

  double withRounding(double spread, double exact, double value) const {
    if (std::isinf(spread)) return anything;
    if (!std::isfinite(exact)) return 0;
    if (!std::isfinite(value)) {
      // An FMA does not overflow where its product would, nor does f32 where f16 would.
      const bool isCertain = std::fabs(exact) / 2 - spread > format_.largest &&
                             rule_.kind != Rule::Kind::Product && format_.storeUnit == 0;
      return isCertain ? 0 : anything;
    }
    if (spread == 0 && (rule_.roundings == 0 || (rule_.canBeExact && isExact(exact, value, type_)))) return 0;
    double error = spread + format_.rounding(rule_.roundings, std::fabs(value) + spread);
    // Sine and cosine also have the error of their range reduction, and pow that of its logarithm.
    if (rule_.kind == Rule::Kind::Wave) error += 2 * format_.unit;
    if (rule_.kind == Rule::Kind::Power)
      error += 2 * format_.unit * finiteSize(value * std::log(std::fabs(value)));
    return settled(error, value, format_);
  }

  mlir::Operation* op_;
  Rule rule_;
  DataType type_;
  FloatFormat format_;
  std::array<Tensor, 5> sources_;
  std::array<std::vector<double>, 5> runs_;
  bool lhsMoves_;
  bool rhsMoves_;
};

Tensor castError(const Bounded& input, const Tensor& result) {
  const DataType to = result.type();
  if (to == DataType::Bool) {
    const auto flips = [](double a, double e) {
      return std::isinf(e) || Interval{a, e}.holdsZero() ? 1.0 : 0.0;
    };
    return mapElements(flips, input.value, input.error);
  }
  if (isFloat(to)) {
    const FloatFormat format = formatOf(to);
    const auto rounded = [&](double a, double e) {
      if (e == 0 || std::isinf(e)) return e;
      return settled(e + format.rounding(2, finiteSize(a) + e), a, format);
    };
    return mapElements(rounded, input.value, input.error);
  }
  if (input.value.type() == DataType::Bool) return input.error;
  if (!isFloat(input.value.type())) return anythingWhereInexact(input.error);
  const auto truncated = [](double a, double e) {
    return std::isinf(e) ? anything : distance(std::trunc(a + e), std::trunc(a - e));
  };
  return mapElements(truncated, input.value, input.error);
}

/// A level may be off where the quotient's bound reaches a tie.
Tensor quantizeError(std::span<const Bounded> operands) {
  const double unit = formatOf(operands[0].value.type()).unit;
  const auto levels = [&](double x, double e, double scale, double scaleError, double zeroError) {
    if (e == 0 && scaleError == 0) return zeroError;
    if (std::isinf(e) || Interval{scale, scaleError}.holdsZero()) return anything;
    if (!std::isfinite(x / scale)) return zeroError;
    const double steps = x / scale;
    const double reach =
        (e + std::fabs(steps) * scaleError) / (std::fabs(scale) - scaleError) + 2 * unit * std::fabs(steps);
    return std::nearbyint(steps + reach) - std::nearbyint(steps - reach) + zeroError;
  };
  return mapElements(levels, operands[0].value, errorOf(operands[0]), operands[1].value, errorOf(operands[1]),
                     errorOf(operands[2]));
}

Tensor dequantizeError(std::span<const Bounded> operands, const Tensor& result) {
  const FloatFormat format = formatOf(result.type());
  const auto scaled = [&](double x, double e, double scale, double scaleError, double zero,
                          double zeroError) {
    const double error = (e + zeroError) * (std::fabs(scale) + scaleError) + std::fabs(x - zero) * scaleError;
    const double value = (x - zero) * scale;
    return error == 0 ? 0 : settled(error + format.rounding(2, finiteSize(value) + error), value, format);
  };
  return mapElements(scaled, operands[0].value, errorOf(operands[0]), operands[1].value, errorOf(operands[1]),
                     operands[2].value, errorOf(operands[2]));
}

Tensor comparisonError(const Bounded& lhs, const Bounded& rhs) {
  const auto flips = [](double a, double aError, double b, double bError) {
    const double error = aError + bError;
    return std::isinf(error) || Interval{a - b, error}.holdsZero() ? 1.0 : 0.0;
  };
  return mapElements(flips, lhs.value, errorOf(lhs), rhs.value, errorOf(rhs));
}

Tensor selectionError(std::span<const Bounded> operands) {
  const auto chosen = [](double condition, double doubt, double a, double aError, double b, double bError) {
    if (doubt > 0) return std::max(aError, bError) + distance(a, b) * (1 + 0x1p-50);
    return condition != 0 ? aError : bError;
  };
  return mapElements(chosen, operands[0].value, errorOf(operands[0]), operands[1].value, errorOf(operands[1]),
                     operands[2].value, errorOf(operands[2]));
}

}  // namespace

Tensor pointwiseError(mlir::Operation* op, std::span<const Bounded> operands, const Tensor& result) {
  if (isFloat(result.type()) && !isa<ww::CastOp, ww::WhereOp, ww::DequantizeOp>(op))
    return ArithmeticError(op, operands, result)();
  if (op->hasAttr(ww::roundsOperandAttribute)) {
    const double leastNormal = formatOf(DataType::F32).tiny;
    return mapElements([&](double x, double e) { return std::fabs(x) < leastNormal ? e + std::fabs(x) : e; },
                       result, castError({operands[0].value, errorOf(operands[0])}, result));
  }
  if (std::ranges::none_of(operands, [](const Bounded& operand) { return operand.error.defined(); }))
    return {};
  if (isa<ww::CastOp>(op)) return castError(operands[0], result);
  if (isa<ww::QuantizeOp>(op)) return quantizeError(operands);
  if (isa<ww::DequantizeOp>(op)) return dequantizeError(operands, result);
  if (isa<ww::WhereOp>(op)) return selectionError(operands);
  if (isa<ww::EqualOp, ww::LessOp, ww::LessEqualOp>(op)) return comparisonError(operands[0], operands[1]);
  const double worst = result.type() == DataType::Bool ? 1 : anything;
  return mapElements([&](double a, double b) { return a + b > 0 ? worst : 0; }, errorOf(operands.front()),
                     errorOf(operands.back()));
}

}  // namespace warpweld::verifier
