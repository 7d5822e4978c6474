#pragma once

#include "codegen/gpu/spelling.hpp"
#include "codegen/kernel/kernel.hpp"

/// Packing of a conv's or matmul's constant operand, which is done while compiling.
namespace warpweld::gpu {

/// If `value` is a load that is widened, as from f16 to f32, returns the load. Otherwise returns `value`.
Expr storedElement(Expr value);

/// If `operand` is a constant, a copy whose axes lie in `order`, outermost first. Else `operand` itself.
kernel::Accessor packed(kernel::Kernel& kernel, const kernel::Accessor& operand, const Shape& order);

}  // namespace warpweld::gpu
