#include "codegen/cpu/contraction/winograd_transforms.hpp"

#include "runtime/plan/winograd_filters.hpp"

namespace warpweld::cpu::contraction {
namespace {

constexpr double a = winogradPoints[0];
constexpr double b = winogradPoints[1];

}  // namespace

Expr WinogradTransforms::scaledSum(double factor, Expr value, Expr addend) const {
  return hasFma_ ? fma(value, like(value, factor), addend) : value * factor + addend;
}

Exprs WinogradTransforms::input(const Exprs& x) const {
  if (outputs_ == 2) return {x[2] - x[0], x[2] + x[1], x[2] - x[1], x[3] - x[1]};
  const auto end = [&](size_t i) {
    return scaledSum(a * a * b * b, x[i], scaledSum(-(a * a + b * b), x[i + 2], x[i + 4]));
  };
  Exprs values{end(0)};
  for (const auto [point, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Expr even = scaledSum(-other * other, x[2], x[4]);
    const Expr odd = scaledSum(-other * other, x[1], x[3]);
    values.insert(values.end(), {scaledSum(point, odd, even), scaledSum(-point, odd, even)});
  }
  values.push_back(end(1));
  return values;
}

Exprs WinogradTransforms::output(const Exprs& products) const {
  const Exprs& m = products;
  const Expr evenA = m[1] + m[2];
  const Expr oddA = m[1] - m[2];
  if (outputs_ == 2) return {m[0] + evenA, oddA + m[3]};
  const Expr evenB = m[3] + m[4];
  const Expr oddB = m[3] - m[4];
  return {m[0] + evenA + evenB, scaledSum(a, oddA, oddB * b), scaledSum(a * a, evenA, evenB * (b * b)),
          scaledSum(a * a * a, oddA, scaledSum(b * b * b, oddB, m[5]))};
}

}  // namespace warpweld::cpu::contraction
