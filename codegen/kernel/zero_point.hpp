#pragma once

#include "codegen/kernel/kernel.hpp"

namespace warpweld::kernel {

/// Whether the kernel's contraction is of 8-bit operands that an instruction can take as they are. With a
/// zero point, that needs constant weights.
bool multipliesBytes(const Kernel& kernel);

/// For such a contraction, moves the zero point from the products to the epilogue:
///
///   sum of (x - zero) w  =  sum of x w  -  zero (sum of w)
///
/// The last sums go into a table. They include the taps on the padding, so those have to read the zero point.
void takeZeroPoint(Kernel& kernel);

}  // namespace warpweld::kernel
