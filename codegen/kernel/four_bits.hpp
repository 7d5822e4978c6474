#pragma once

#include "codegen/kernel/kernel.hpp"

/// Weights of four bits. The graph has them as 8-bit constants, and a plan as tables with two in each byte.
namespace warpweld::kernel {

/// Packs a dense tensor of int8 or uint8 that is seen as [rows, width]. Rows 2i and 2i + 1 become the low and
/// the high bits of row i.
Tensor inFourBits(const Tensor& weights, int64_t width);

/// The weight at `row` and `column` of such a table, whose elements were of `type`.
Expr loadFourBits(Type type, int table, int64_t width, Expr row, Expr column);

/// A substitution that makes each load of a buffer with `hasFourBits` read such a table, which it adds.
Substitution readingFourBits(Kernel& kernel);

/// Applies that to the kernel's stages and to its contraction.
void readFourBits(Kernel& kernel);

}  // namespace warpweld::kernel
