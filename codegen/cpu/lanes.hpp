#pragma once

#include <optional>

#include "codegen/cpu/machine.hpp"
#include "codegen/kernel/index.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::cpu {

/// Stores with a stride up to this are interleaved in registers.
inline constexpr int64_t maxInterleave = 16;

/// The lane variable that `expr` depends on, if any.
kernel::Expr laneOf(kernel::Expr expr);

/// How an index differs from lane to lane, which decides the instructions that access it.
struct LaneIndex {
  enum class Kind : uint8_t {
    Scalar,
    Contiguous,
    Pattern,  ///< Known `offsets` within a few vectors: a load and a shuffle.
    Strided,  ///< Known `offsets` that lie far apart.
    Window,   ///< Rising from the first lane's by at most `span`: a load and a permutation.
    Scattered,
  };
  Kind kind = Kind::Scalar;
  /// The index is the sum of these. The constant is in `uniform`.
  kernel::Sum uniform;
  kernel::Sum varying;
  int64_t lanes = 1;
  /// The values of `varying`, and their common difference or 0.
  llvm::SmallVector<int64_t, 16> offsets;
  int64_t stride = 0;
  int64_t span = 0;
};

/// `type` is the element's. Makes no nodes.
LaneIndex analyzeLanes(kernel::Expr index, kernel::Type type, const kernel::Kernel& kernel,
                       const Machine& machine);

}  // namespace warpweld::cpu
