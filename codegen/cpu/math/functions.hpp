#pragma once

#include "codegen/cpu/math/floats.hpp"

/// C's functions of F32 or F64 values, as arithmetic.
namespace warpweld::cpu::math {

Expr exp(Expr x);
/// Of a sum whose low part is below the high one's last bit.
Expr exp(Pair x);
Expr sigmoid(Expr x);
Expr tanh(Expr x);
Expr erf(Expr x);

Expr log(Expr x);
Expr pow(Expr x, Expr y, bool hasFma);

/// What sine and cosine need to know.
struct Trigonometry {
  bool hasFma = false;
  /// For F64 only: a buffer that holds `twoOverPiDigits`.
  int table = 0;
};

Tensor twoOverPiDigits();
Expr sin(Expr x, const Trigonometry& with);
Expr cos(Expr x, const Trigonometry& with);

Expr fmod(Expr x, Expr y, bool hasFma);

/// Conversions between F16 and F32, which round to even.
Expr widenHalf(Expr half);
Expr narrowToHalf(Expr single);

}  // namespace warpweld::cpu::math
