#pragma once

#include <functional>
#include <vector>

#include "codegen/gpu/schedule/multiplier.hpp"

namespace warpweld::gpu {

/// A conv or matmul seen as a batch of products of [rows, depth] by [depth, columns].
struct GemmShape {
  Extent batches = 1;
  Extent rows = 1;
  Extent columns = 1;
  Extent depth = 1;
  /// Whether the results are contiguous along a row.
  bool alongColumns = true;
};

/// An implicit GEMM: a GemmShape with functions that give each operand's element from its indices. So a
/// conv's patches (im2col) are never stored.
struct Gemm : GemmShape {
  /// An operand's element: `value` if `inside` holds, and else zero. `value` is always safe to compute.
  struct Element {
    Expr inside;
    Expr value;
  };
  struct Operand {
    /// `line` is a row of the left operand, or a column of the right one.
    std::function<Element(Expr batch, Expr line, Expr depth)> at;
    /// Whether it is contiguous along the depth, rather than from line to line.
    bool alongDepth = true;
    /// If set, this takes the place of the zeros.
    Expr padding;
  };
  /// The index in the conv's or matmul's result that a GEMM's sum belongs to. A sum for which `inside` is
  /// false is discarded.
  struct Place {
    Expr inside;
    std::vector<Expr> index;
  };

  Operand lhs;
  Operand rhs;
  std::function<Place(Expr batch, Expr row, Expr column)> place;
};

/// The shape of the kernel's conv or matmul as a GEMM.
GemmShape gemmShapeOf(const kernel::Kernel& kernel);

/// The kernel's conv or matmul as a GEMM. Packs a constant filter so that it is contiguous along the depth.
Gemm asGemm(kernel::Kernel& kernel);

/// Whether neighbouring elements along `axis` are neighbours in memory.
bool isContiguousAlong(const kernel::Accessor& accessor, size_t axis);

}  // namespace warpweld::gpu
