#pragma once

#include <span>
#include <vector>

#include <warpweld/options.hpp>

#include "compiler/ir/dialect.hpp"

/// A tensor from the reference with an error bound for each element, as propagated through a kernel's ops.
namespace warpweld::verifier {

struct Bounded {
  Tensor value;
  /// How far each element of a correct kernel may be from `value`, in f64. Undefined if all must be equal.
  /// Under a finite bound, NaN and infinity must match exactly. An infinite bound allows any value.
  Tensor error;
};

/// The sources of error that the bounds allow for, besides the rounding of each op.
struct Arithmetic {
  /// 3x3 convolutions may use Winograd's tiles, which mixes the errors of neighbouring elements.
  bool winograd = false;
  /// Gives the usual error of a long sum instead of the worst.
  bool typical = false;
  /// The precision of a conv's or matmul's instructions. tf32 rounds f32 operands, and bf16 may drop
  /// subnormals.
  Precision operands = Precision::F32;
  /// Operands that are subnormal in f16 may count as zero.
  bool flushesSubnormals = false;
};

/// Evaluates an op or a fusion with the reference, and returns the results with their error bounds.
std::vector<Bounded> evaluateBounded(mlir::Operation* op, std::span<const Bounded> operands,
                                     Arithmetic arithmetic);

}  // namespace warpweld::verifier
