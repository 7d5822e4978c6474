#pragma once

#include <span>

#include "runtime/gpu/context.hpp"

namespace warpweld::gpu {

/// The dense `weights` in the memory of the current GPU. One that another plan has put there is shared.
std::vector<std::shared_ptr<std::byte>> uploadWeights(const Context& context,
                                                      std::span<const Tensor> weights);

}  // namespace warpweld::gpu
