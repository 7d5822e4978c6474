#pragma once

#include <array>
#include <cstdint>

#include "runtime/gpu/emulator/abi.hpp"
#include "runtime/gpu/emulator/access_counter.hpp"

namespace warpweld::gpu::emulator {

enum class Fault : uint8_t { None, IllegalAddress, MisalignedAddress, IllegalInstruction, Divergence };

/// Runs a launch of one-dimensional blocks, one block after another, and stops at the first fault. One
/// thread of the process may call this at a time.
///
/// Each warp runs as far ahead as the barriers let it, and shared memory starts as NaN, so that a missing
/// barrier gives a wrong result. The order of warps and lanes alternates from block to block, and is also
/// reversed by `reverse` and by a warp size of 64. `counter` may be null.
Fault runGrid(const ww_entry& entry, const std::array<uint32_t, 3>& grid, uint32_t threads,
              void* const* arguments, bool reverse, AccessCounter* counter);

/// What a module's `ww_counter` calls. It passes the access to the `counter` of the launch that is running.
void countAccess(unsigned site, const void* address, unsigned bytes);

}  // namespace warpweld::gpu::emulator
