#pragma once

#include "codegen/cpu/contraction/launches.hpp"

/// Winograd's algorithm works on a batch of planes with adjacent 3x3 taps. Other convs are brought to that
/// form.
namespace warpweld::cpu::contraction {

/// Whether the conv has such a form, and constant float weights. `problem` must come straight from
/// `problemOf`.
bool suitsWinograd(const Machine& machine, const Problem& problem);

/// The conv with the axes batch, height and width, and no dilation. A volume's slices join the batch, and the
/// taps across them join the channels. With a dilation, the pixels that read each other are a plane of their
/// own.
Problem inPlanes(Problem problem);

/// The weights of `inPlanes(problem)` as [groups * filters, channels, 3, 3], in the type that they are stored
/// in.
Tensor filtersInPlanes(const kernel::Kernel& kernel, const Problem& problem);

}  // namespace warpweld::cpu::contraction
