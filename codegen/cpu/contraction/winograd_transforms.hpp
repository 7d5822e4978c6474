#pragma once

#include "codegen/cpu/contraction/problem.hpp"

namespace warpweld::cpu::contraction {

/// Two of the linear maps of Winograd's F(outputs, 3) along one axis, for 2 or 4 outputs:
/// `output(input(x) * filter(w))` is the convolution of `outputs + 2` values x with three taps w.
/// winograd_filters.hpp has the third.
class WinogradTransforms {
 public:
  WinogradTransforms(int64_t outputs, bool hasFma) : outputs_(outputs), hasFma_(hasFma) {}

  int64_t points() const { return outputs_ + 2; }

  Exprs input(const Exprs& x) const;
  Exprs output(const Exprs& products) const;

 private:
  /// `factor * value + addend`
  Expr scaledSum(double factor, Expr value, Expr addend) const;

  int64_t outputs_;
  bool hasFma_;
};

}  // namespace warpweld::cpu::contraction
