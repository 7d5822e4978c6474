#pragma once

#include "codegen/cpu/machine.hpp"
#include "codegen/kernel/kernel.hpp"

/// A sampler reads the same places in each plane of its image. If the planes are interleaved, one vector load
/// reads a tap of many channels, however the places are scattered.
namespace warpweld::cpu {

/// Whether `node` is a load whose index is computed from data, as a sampler's taps are.
bool isTap(kernel::Expr node);

/// Whether the loop over `variable` moves the stage's taps from plane to plane, and in no other way.
bool changesOnlyPlanes(const kernel::Stage& stage, kernel::Expr variable);

/// The longest such loop of a constant length, or null if there is none.
kernel::Expr channelsOf(const kernel::Stage& stage);

/// Whether every tap reads adjacent elements for the `lanes` channels of a vector.
bool isInterleaved(const kernel::Stage& stage, kernel::Expr channel, int64_t lanes);

/// Makes the stage read its images from copies that have groups of `lanes` channels innermost, if its taps
/// are many enough to repay copying. Appends the stages that make those copies to `copies`.
void interleavePlanes(kernel::Kernel& kernel, kernel::Stage& stage, kernel::Expr channel, int64_t lanes,
                      std::vector<kernel::Stage>& copies);

}  // namespace warpweld::cpu
