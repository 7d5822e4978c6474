#pragma once

#include <llvm/ADT/StringMap.h>

#include "driver/verify/compare.hpp"
#include "driver/verify/imported_model.hpp"

/// A value on a tie between two quantisation levels may rightly round to either, and one such flip changes
/// all that follows. So the reference takes over the other side's level at exactly those elements. Any other
/// difference, as from a wrong zero point, stays.
namespace warpweld::verifier {

bool quantizes(mlir::Operation* op);

/// Whether the quantize of `operands` may give `level` at the row-major `position`, if its input has an error
/// of the usual kind for `tolerance`.
std::function<bool(int64_t position, double level)> isOnTie(std::span<const Tensor> operands,
                                                            double tolerance);

/// The levels that the quantize ops of a graph gave in one run, by the names of their nodes.
class Levels {
 public:
  /// Runs the reference on `function`, and records its levels. `computed` may hold the target's results for
  /// the fusions, which then take the place of the reference's.
  std::vector<Tensor> record(mlir::func::FuncOp function, std::span<const Tensor> arguments,
                             const llvm::DenseMap<mlir::Operation*, std::vector<Tensor>>& computed =
                                 llvm::DenseMap<mlir::Operation*, std::vector<Tensor>>());

  /// The imported graph's outputs, with the recorded levels wherever a tie explains a difference.
  struct Truth {
    std::vector<Tensor> outputs;
    Adoptions adoptions = Adoptions();
    int64_t flipped = 0;
  };
  Truth truthOf(const ImportedModel& imported) const;

 private:
  struct Recorded {
    Tensor levels;
    /// After another quantize in its kernel: what the reference gave on the same operands. The two may differ
    /// by more than a tie, if a level that never leaves the kernel was on one. The kernel's own check says
    /// whether that is all.
    Tensor unflipped;
  };

  /// The recorded levels that are likeliest to be those of `quantize`, in the type of its `own`.
  std::optional<Recorded> closestTo(mlir::Operation* quantize, const Tensor& own) const;

  llvm::StringMap<std::vector<Recorded>> byNode_;
};

}  // namespace warpweld::verifier
