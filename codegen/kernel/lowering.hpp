#pragma once

#include "codegen/kernel/kernel.hpp"
#include "compiler/ir/dialect.hpp"

namespace warpweld::kernel {

/// Builds a fusion's kernel by asking each op for its value at an index. Without a contraction, its loops
/// come simplified.
Kernel lowerFusion(ww::FusionOp fusion);

}  // namespace warpweld::kernel
