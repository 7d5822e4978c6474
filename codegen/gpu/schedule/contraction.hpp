#pragma once

#include <functional>
#include <optional>

#include "codegen/gpu/schedule/multiplier.hpp"
#include "codegen/gpu/writer.hpp"

/// The schedules of a conv or matmul.
namespace warpweld::gpu {

/// A contraction as batches of [rows, depth] by [depth, columns], whose elements are worked out from their
/// indices: a conv's patches are never stored.
struct Gemm {
  /// Zero unless `inside` holds. `value` can be computed either way.
  struct Element {
    Expr inside;
    Expr value;
  };
  struct Operand {
    /// `line` is a row of the left operand, or a column of the right one.
    std::function<Element(Expr batch, Expr line, Expr depth)> at;
    /// Whether it is contiguous along the depth, rather than from line to line.
    bool alongDepth = true;
  };
  /// The contraction's index of a sum, which is not a result unless `inside` holds.
  struct Place {
    Expr inside;
    std::vector<Expr> index;
  };

  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  Operand lhs;
  Operand rhs;
  std::function<Place(Expr batch, Expr row, Expr column)> place;
  /// Whether the results are contiguous along a row.
  bool alongColumns = true;
  /// Null for plain FMAs.
  const MatrixUnit* unit = nullptr;
};

/// Nothing if the contraction is too thin for tiles, or not summed in f32. Packs constant filters.
std::optional<Gemm> asGemm(kernel::Kernel& kernel, const Architecture& arch);

/// Multiplies in tiles of shared memory and registers. This takes the contraction out of the kernel, and its
/// epilogue too, unless the sums are split along the depth: then a stage that adds the parts is left.
KernelSource writeGemm(kernel::Kernel& kernel, const Gemm& gemm, const Architecture& arch);

/// A thread computes a strip of outputs, whose windows share their loads. Nothing for other contractions.
std::optional<KernelSource> writeDepthwise(kernel::Kernel& kernel, const Architecture& arch);

/// The load that a value only widens, or else the value.
Expr storedElement(Expr value);

/// If `operand` is a constant, a copy whose axes lie in `order`, outermost first, and which is rounded to
/// f16 if `asHalves`. Else `operand` itself.
kernel::Accessor packed(kernel::Kernel& kernel, const kernel::Accessor& operand, const Shape& order,
                        bool asHalves);

}  // namespace warpweld::gpu
