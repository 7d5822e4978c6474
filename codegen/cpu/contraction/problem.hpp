#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"
#include "codegen/kernel/index.hpp"

namespace warpweld::cpu::contraction {

using kernel::Expr;
using kernel::extentsOf;
using kernel::lengthsOf;
using kernel::nominalTripsOf;
using kernel::tripsOf;
using kernel::volumeOf;
using Exprs = std::vector<Expr>;

inline int64_t bytesOf(kernel::Type type) { return kernel::bitsOf(type) / 8; }
/// The elements of `type` in a register.
inline int64_t vectorLanes(const Machine& machine, kernel::Type type) {
  return machine.vectorBytes / bytesOf(type);
}

/// One spatial or batch axis of a conv. `output`, `input` and `tap` are variables over the coordinates of the
/// result, the input and the filter. `low` is the padding before the input.
struct Axis {
  Expr output;
  Expr input;
  Expr tap;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t low = 0;

  /// The input coordinate that `tap` reads for the output at `position`. It may lie in the padding.
  Expr source(Expr position) const { return position * stride + tap * dilation - low; }
  /// The length of input that `outputs` adjacent outputs read.
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + (tap.extent() - 1) * dilation + 1; }
  Extent span(const Extent& outputs) const { return (outputs - 1) * stride + span(1); }
  Expr span(Expr outputs) const { return (outputs - 1) * stride + span(1); }
  /// Whether a tap may read padding.
  bool isPadded() const { return low > 0 || !isAtLeast(input.length(), span(output.length()) - low); }
  bool isSymbolic() const { return output.isSymbolic() || input.isSymbolic(); }

  /// A loop over the taps `first + variable`. Its trip count may be 0.
  struct Taps {
    Expr first;
    Expr variable;
  };
  /// The taps that read the input, rather than padding, for any of the `outputs` outputs from `position` on.
  Taps tapsInside(Expr position, int64_t outputs) const;
};

/// A conv or matmul in the one form that the CPU's schedules work on, a grouped convolution:
///
///   sum(group, filter, outputs) = the sum over channel and taps of
///       input(group, channel, sources) * weight(group, filter, channel, taps)
///
/// A batch is an axis with one tap, and so are a matmul's rows. A matmul's batch becomes the group instead if
/// the right operand varies along it.
struct Problem {
  Expr group;
  Expr channel;
  Expr filter;
  /// At least one, outermost first.
  std::vector<Axis> axes;
  Expr input;
  Expr weight;
  /// The epilogue, over `group`, `filter` and the axes' outputs. `accumulator` stands for the sum.
  std::vector<kernel::Store> stores;
  Expr accumulator;
  /// If set, only the outputs for which this holds exist. Only Winograd's problems have it.
  Expr isStored;
  /// Whether the weights are known while compiling.
  bool hasConstantWeights = false;
  /// What a tap on the padding reads, in the type of `input`.
  Expr padding;

  /// See sampled.hpp. If the input is sampled: how many neighbouring values of `channel` share their
  /// coordinates.
  int64_t sampledChannels = 0;

  /// See dot_products.hpp. Where this is set, `channel` counts words, and `input` and `weight` are words.
  struct Words {
    kernel::DotProduct product;
    /// The number of channels, and a variable over those in one word.
    Extent channels;
    Expr member;
    /// The weight at `channel` and `member`. Past the last channel it must not be computed.
    Expr weight;
  };
  std::optional<Words> words;

  kernel::Context& context() const { return accumulator.context(); }
  kernel::Type type() const { return accumulator.type(); }
  Exprs outputs() const;
  Exprs taps() const;
  /// For cost models: the nominal number of output pixels, and of products in one sum.
  int64_t pixels() const;
  int64_t depth() const;
  bool hasOneTap() const { return tripsOf(taps()) == 1; }
  bool isPadded() const;
  bool isSampled() const { return sampledChannels > 0; }
  /// One term of a sum.
  Expr product(Expr inputValue, Expr weightValue) const {
    return words ? dot(words->product, inputValue, weightValue) : weightValue * inputValue;
  }

  /// Applies `substitution` to the input, the weight and the stores.
  void rewrite(kernel::Substitution& substitution);

  /// The input element at `coordinates`, which must be in bounds.
  Expr inputAt(Expr atGroup, Expr atChannel, llvm::ArrayRef<Expr> coordinates) const;
  /// The input element at `coordinates`, or else `padding`.
  Expr paddedInputAt(Expr atGroup, Expr atChannel, llvm::ArrayRef<Expr> coordinates) const;
  /// The epilogue's stores for one output, with `sum` in place of the accumulator.
  Block storesAt(Expr atGroup, Expr atFilter, llvm::ArrayRef<Expr> position, Expr sum) const;
};

/// Converts the kernel's contraction to a Problem. A conv gets one axis for its batch and one for each
/// spatial axis. A transposed conv keeps its own strides and padding, and must go through `splitPhases`.
/// With `narrow`, the input and the weight keep their narrow types, for `packWords`.
Problem problemOf(const kernel::Kernel& kernel, bool narrow = false);

/// Simplifies the axes that have one tap and no padding: drops those of extent 1, and merges adjacent ones
/// where the indices stay simple.
void mergeAxes(Problem& problem);

/// The main Load in `value`: the one whose variables cover the most elements. Null if there is none.
Expr loadIn(Expr value);

/// The `nominalStrideOf` `loadIn(value)` along `variable`, or 0 if its index is not linear.
int64_t loadStride(Expr value, Expr variable);

/// The variables' place in a row-major array of their extents.
Expr positionOf(llvm::ArrayRef<Expr> variables);

}  // namespace warpweld::cpu::contraction
