#pragma once

#include <vector>

#include "codegen/gpu/condition.hpp"
#include "codegen/kernel/expr.hpp"

namespace warpweld::gpu {

/// The width of the widest load or store instruction.
inline constexpr int widestAccessBytes = 16;

struct Access {
  int buffer = 0;
  kernel::Type type = kernel::Type::F32;
  kernel::Expr index;
};

/// Groups the accesses that together cover an aligned run of 2, 4, 8 or 16 elements, whatever the values of
/// the variables. Returns positions in `accesses`, by address within each group. Each is in one group,
/// which may be its own.
std::vector<std::vector<size_t>> groupAccesses(llvm::ArrayRef<Access> accesses, const Multiples& known);

/// Bytes that lie close together at an address of any alignment, such as the channels of two pixels.
struct ByteRun {
  /// Positions in `accesses`, by address.
  std::vector<size_t> members;
  /// Of each member from the first.
  std::vector<int64_t> offsets;
};

/// The runs among loads of bytes that take fewer loads as whole words.
std::vector<ByteRun> findByteRuns(llvm::ArrayRef<Access> accesses);

}  // namespace warpweld::gpu
