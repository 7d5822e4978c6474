#pragma once

#include <functional>

#include "codegen/cpu/contraction/launches.hpp"
#include "runtime/base/division.hpp"

/// Staging: copying a conv's input together with its padding, so that the loops over taps need no bounds
/// checks.
namespace warpweld::cpu::contraction {

/// Builds the load of the input at a channel and at coordinates, which may lie in the padding.
using Reader = std::function<Expr(Expr channel, llvm::ArrayRef<Expr> coordinates)>;

/// The memory order of a staged copy.
enum class Layout : uint8_t {
  ChannelsLast,
  Planar,
  /// Planar, with each row's elements grouped by their position modulo the stride, so that a tap reads
  /// adjacent elements for adjacent outputs.
  Phased,
};

/// Rounds `elements` up to an odd number of vectors, so that a tile's rows fall into different cache sets.
inline int64_t oddPitch(int64_t elements, int64_t lanes) { return (ceilDiv(elements, lanes) | 1) * lanes; }

/// The part of the input that one task's block of outputs reads.
struct Window {
  Expr task;
  Expr group;
  /// The block's first output, and its extents.
  Exprs origin;
  Shape extents;
  /// As in `Blocks::Walk`: on a symbolic axis, only the input of these outputs is copied.
  Exprs covered;
};

/// Appends to `body` the code that copies a window into a Local buffer. Returns the reader of that copy.
Reader stageWindow(const Launches& launches, const Problem& problem, const Window& window, Layout layout,
                   Block& body);

/// Adds a launch that copies the whole input, and makes the problem read that copy, which needs no padding.
/// A row of the copy has the input for at least `leastOutputs` outputs.
void stageWhole(Launches& launches, Problem& problem, Layout layout, int64_t leastOutputs = 1);

}  // namespace warpweld::cpu::contraction
