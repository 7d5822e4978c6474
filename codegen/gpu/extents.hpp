#pragma once

#include <span>
#include <string>

#include "codegen/gpu/source.hpp"
#include "codegen/kernel/kernel.hpp"

/// Symbolic extents in GPU source. A kernel reads them from a table, which is its last parameter and is
/// passed by value.
namespace warpweld::gpu {

/// An extent as an int. A symbolic one is written as a mark, until `passExtents` gives it its place.
std::string spellExtent(kernel::Context& context, const Extent& extent);

/// The quotient and the remainder of `dividend`, which needs no parentheses and is not negative. If the
/// divisor is symbolic, the dividend must be below 2^31: it is then multiplied by a reciprocal from the
/// table, since a GPU has no instruction that divides integers.
std::string spellQuotient(kernel::Context& context, std::string_view dividend, const Extent& divisor);
std::string spellRemainder(kernel::Context& context, std::string_view dividend, const Extent& divisor);

/// Gives the table as a parameter to each of the kernel's launches that reads it. Scheduling makes many
/// scalars that no source reads, so `kernel` gets a new context with only the others, and loses its stages.
/// Throws if a launch then has more parameters than a GPU takes.
void passExtents(kernel::Kernel& kernel, std::span<KernelSource> launches);

/// A number for a schedule's description, such as "4", or "about 4" if it is symbolic.
std::string describe(const Extent& number);

}  // namespace warpweld::gpu
