#pragma once

#include "codegen/kernel/expr.hpp"

/// `ww.quantize` and `ww.dequantize` on one element.
namespace warpweld::kernel {

Expr quantize(Expr value, Expr scale, Expr zero);
Expr dequantize(Expr level, Expr scale, Expr zero);

/// The level that `quantize` gives, less `zero`, as a float. A dequantize in the same kernel only has to
/// scale it.
Expr centredLevel(Expr value, Expr scale, Expr zero);

}  // namespace warpweld::kernel
