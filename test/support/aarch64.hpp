#pragma once

// Code for AArch64 is compiled here, and run by the cross-built runtime library under qemu-user.

#include <string>

#include <warpweld/program.hpp>

namespace warpweld::test {

/// A processor with `sdot`, and one with nothing beyond ARMv8.0. Both LLVM and qemu know these names.
inline constexpr const char* withDotProducts = "neoverse-n1";
inline constexpr const char* withoutDotProducts = "cortex-a53";

/// Loads `program` from its `.ww` file on an emulated `processor`, and runs it. Throws what that throws.
NamedTensors runOnAarch64(const Program& program, const NamedTensors& inputs, const std::string& processor);

}  // namespace warpweld::test
