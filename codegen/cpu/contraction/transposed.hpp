#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// A transposed conv, split into ordinary convs. A phase is the set of outputs whose coordinates have the
/// same remainder modulo the stride. All outputs of a phase use the same taps, so the only zeros that are
/// multiplied are those of the padding.
struct Phases {
  std::vector<Problem> problems;
  /// The stages to run after the convs, if any.
  std::vector<kernel::Stage> epilogue;
  /// The size of the temporary buffer that passes the sums to `epilogue`, or 0 if none is needed.
  Extent temporaryElements;
};

enum class PhaseForm : uint8_t {
  Separate,    ///< Each phase is a conv of its own.
  FromPlanes,  ///< The same, after `readFromPlanes`, so that vectors can hold pixels.
  AsFilters,   ///< All phases are one conv with more filters.
};

/// Makes the conv read a planar copy of its input, with so much padding that no phase needs more. `copy` gets
/// the copy's element and its loops, and returns the load of it.
void readFromPlanes(Problem& transposed, llvm::function_ref<Expr(Expr, const Exprs&)> copy);

/// The forms that suit the conv, the likeliest to be fastest first. Empty if it would need too many launches.
std::vector<PhaseForm> phaseCandidates(const Machine& machine, const Problem& transposed);

/// Splits a transposed conv. `temporary` is the number that the caller will give the temporary buffer, if one
/// is needed.
Phases splitPhases(const Problem& transposed, PhaseForm form, int temporary);

}  // namespace warpweld::cpu::contraction
