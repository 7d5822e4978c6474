#pragma once

#include "codegen/cpu/contraction/problem.hpp"

/// Narrow operands are multiplied a word at a time. A word holds two or four neighbouring channels, so a
/// problem in words looks like one in f32 with fewer channels, and the direct schedules serve it as they are.
namespace warpweld::cpu::contraction {

/// The machine's dot products that can compute the kernel's contraction, the fastest first.
std::vector<kernel::DotProduct> dotProductsFor(const kernel::Kernel& kernel, const Machine& machine);

std::string_view describe(kernel::DotProduct product);

/// Turns a problem of narrow operands into one of words. Where a word lies in memory as it is needed, it is
/// read through a second name for its buffer, which is added to `kernel`. Without a kernel the problem serves
/// only to choose a schedule.
void packWords(Problem& problem, kernel::DotProduct product, kernel::Kernel* kernel);

/// Makes a problem of narrow integers sum in f32, if that is exact. FMAs are faster than integer products.
void sumInFloats(Problem& problem);

}  // namespace warpweld::cpu::contraction
