#pragma once

#include <optional>

#include "codegen/cpu/machine.hpp"
#include "codegen/kernel/index.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::cpu {

/// Stores with a stride up to this are interleaved in registers.
inline constexpr int64_t maxInterleave = 16;
/// The emitter transposes this many neighbouring channels at once.
inline constexpr int64_t transposedTogether = 4;

/// The lane variable that `expr` depends on, if any.
kernel::Expr laneOf(kernel::Expr expr);

/// The access pattern of a vector load or store: how its index differs from lane to lane. The pattern decides
/// which instructions are used.
struct LaneIndex {
  enum class Kind : uint8_t {
    Scalar,
    Contiguous,
    Pattern,  ///< Known `offsets` within a few vectors: a load and a shuffle.
    Strided,  ///< Known `offsets` that lie far apart.
    Window,   ///< Ascending, at most `span` past the first lane: a load and a run-time permutation.
    Scattered,
  };
  Kind kind = Kind::Scalar;
  /// The index is `uniform`, which is the same in all lanes and holds the constant term, plus `varying`.
  kernel::Sum uniform;
  kernel::Sum varying;
  int64_t lanes = 1;
  /// The value of `varying` in each lane. Empty unless known at compile time.
  llvm::SmallVector<int64_t, 16> offsets;
  /// The difference between adjacent `offsets`, or 0 if it varies.
  int64_t stride = 0;
  int64_t span = 0;
};

/// Classifies an access at `index` to elements of `type`. Creates no nodes.
LaneIndex analyzeLanes(kernel::Expr index, kernel::Type type, const kernel::Kernel& kernel,
                       const Machine& machine);

}  // namespace warpweld::cpu
