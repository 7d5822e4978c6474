#pragma once

#include <vector>

#include "codegen/gpu/source.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::gpu {

/// Chooses a kernel's launches and how their threads share the work, and prints them.
std::vector<KernelSource> schedule(kernel::Kernel& kernel, const Architecture& arch);

}  // namespace warpweld::gpu
