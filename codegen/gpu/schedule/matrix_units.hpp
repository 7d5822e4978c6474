#pragma once

#include <string_view>

#include "codegen/gpu/architecture.hpp"
#include "codegen/kernel/expr.hpp"

namespace warpweld::gpu {

/// An instruction that adds a product of narrow operands to its sums.
struct MatrixUnit {
  /// How the elements are dealt to the lanes of a warp.
  enum class Family : uint8_t {
    Dot,     ///< One thread's dot product of two words.
    Nvidia,  ///< [16, depth] by [depth, 8].
    Cdna,    ///< [16, depth] by [depth, 16], as are the next two.
    Rdna3,
    Rdna4,
  };

  Family family = Family::Dot;
  /// The name of the function in the prelude that issues the instruction.
  std::string_view helper;
  std::string_view name;
  /// The operands' type in shared memory: F16, BF16, I8, or F32 for tf32. The sums of I8 are I32, and others
  /// F32.
  kernel::Type type = kernel::Type::F16;
  int64_t depth = 0;
  /// Whether a subnormal operand counts as zero.
  bool flushesSubnormals = false;
};

/// The GPU's matrix instruction for that precision, or null if it has none.
const MatrixUnit* matrixUnitOf(const Architecture& arch, Precision precision);

/// The GPU's fastest instruction for signed bytes. Every GPU has one, if only as plain multiplications.
const MatrixUnit* byteUnitOf(const Architecture& arch);

}  // namespace warpweld::gpu
