#pragma once

#include "codegen/kernel/kernel.hpp"

namespace warpweld::kernel {

/// The part of `stage` where `variable` is in [begin, end).
Stage restrictStage(const Stage& stage, Expr variable, int64_t begin, int64_t end);

}  // namespace warpweld::kernel
