#pragma once

#include <vector>

#include "codegen/gpu/writer.hpp"

/// The schedules of a stage. Each writes it as the next part of a launch. One that returns false has found
/// that it does not suit the stage, and has written nothing.
namespace warpweld::gpu {

using kernel::Stage;

inline constexpr int stageThreads = 256;
/// About as many threads as keep a large GPU's memory busy.
inline constexpr int64_t enoughThreads = 65536;

/// A Resize, one axis at a time: a block blends whole rows into shared memory, and then along them.
bool writeSeparable(Writer& writer, const Stage& stage);

/// Threads share each reduction, combine their parts by shuffles and shared memory, and then share the
/// elements that use it.
bool writeRowReduction(Writer& writer, const Stage& stage);

/// Operands that are contiguous along another axis than the results pass through tiles of shared memory.
bool writeTranspose(Writer& writer, const Stage& stage);

/// A thread for each element or short vector. It loops over an axis that much of the work is the same
/// along, such as a sampler's channels. `schedule` names it, if it is not empty.
void writeMap(Writer& writer, const Stage& stage, const std::string& schedule = {});

/// Moves the bulk of reductions with few results into stages for earlier launches, which it returns in order.
std::vector<Stage> splitLongReductions(kernel::Kernel& kernel, Stage& stage);

}  // namespace warpweld::gpu
