#pragma once

#include "codegen/kernel/kernel.hpp"

namespace warpweld::kernel {

/// The part of `stage` where `variable` is in [begin, end).
Stage restrictStage(const Stage& stage, Expr variable, const Extent& begin, const Extent& end);

}  // namespace warpweld::kernel
