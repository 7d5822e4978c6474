#pragma once

#include <functional>

#include "codegen/cpu/contraction/launches.hpp"

/// Copies of the input with its padding written out, so that the loops over taps have no borders.
namespace warpweld::cpu::contraction {

/// The input at a channel and at coordinates, which may lie in the padding.
using Reader = std::function<Expr(Expr channel, llvm::ArrayRef<Expr> coordinates)>;

enum class Layout : uint8_t {
  ChannelsLast,
  Planar,
  /// Planar, with each row sorted by the remainder of its stride, so that a tap reads neighbours.
  Phased,
};

/// The input under one task's block of outputs.
struct Window {
  Expr task;
  Expr group;
  /// The block's first output, and its extents.
  Exprs origin;
  Shape extents;
};

/// Appends to `body` the copying of a window into the task's own memory.
Reader stageWindow(const Launches& launches, const Problem& problem, const Window& window, Layout layout,
                   Block& body);

/// Adds a launch that copies the whole input, and makes the problem read that copy, which needs no padding.
void stageWhole(Launches& launches, Problem& problem, Layout layout);

}  // namespace warpweld::cpu::contraction
