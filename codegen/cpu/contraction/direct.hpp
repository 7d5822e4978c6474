#pragma once

#include "codegen/cpu/contraction/staging.hpp"
#include "codegen/cpu/contraction/tiling.hpp"

namespace warpweld::cpu::contraction {

/// What the lanes of a tile's vectors run over: filters, with inputs broadcast, or pixels, with weights
/// broadcast.
enum class Lanes : uint8_t { Filters, Pixels };

inline Expr laneVariable(const Problem& problem, Lanes lanes) {
  return lanes == Lanes::Pixels ? problem.axes.back().output : problem.filter;
}

/// Whether the input is copied to add its padding and suit the lanes: not at all, by each task for its own
/// window, or as a whole by an earlier launch.
enum class InputCopy : uint8_t { None, Window, Whole };

/// The schedule of a direct conv or matmul, which computes every product in register tiles of pixels by
/// filters. It works for any Problem. A panel is the filters of one tile.
///
///     for group, block of pixels          the tasks
///       copy the block's window of input
///       for tile of pixels
///         for panel of filters            a loop of the tasks instead, if the weights stream
///           for taps, channels
///             tile += input * weights
///           epilogue
struct DirectSchedule {
  Lanes lanes = Lanes::Filters;
  Tile tile;
  /// Whether the weights stream: each task applies one panel to its pixels, rather than all panels.
  bool streamsWeights = false;
  /// If the weights stream: whether all tasks of one panel come before the next, so that a weight is read
  /// from memory once.
  bool panelsOutermost = false;
  /// If they do not: whether a task takes each panel through all its pixels before the next, rather than each
  /// tile through all panels.
  bool keepsPanels = false;
  /// The approximate size of a block in pixels, and its least height in rows.
  int64_t blockPixels = 1;
  int64_t blockRows = 1;
  InputCopy inputCopy = InputCopy::None;
  Layout layout = Layout::Planar;
  bool packsWeights = true;
  /// See `PackedWeights`.
  bool expandsWeights = false;
  /// The sum's innermost loop is fully unrolled if it has at most this many steps.
  int64_t mostUnrolledSteps = 1;
  /// Otherwise, if that loop is over the channels, it is unrolled by this factor.
  int64_t channelsPerTurn = 1;
  /// Whether each register gets a copy of the epilogue, rather than a loop going over the stored sums.
  bool unrollsEpilogue = false;

  int64_t tilePixels() const { return lanes == Lanes::Pixels ? tile.width : tile.rows; }
  int64_t tileFilters() const { return lanes == Lanes::Pixels ? tile.rows : tile.width; }
};

/// The estimated cycles of the best direct schedule, including any change of the input's or output's layout.
double directCost(const Machine& machine, const Problem& problem);

/// The likeliest to be fastest first. `threads` decides the size of tasks, but never the order of a sum.
std::vector<DirectSchedule> directCandidates(const Machine& machine, int64_t threads, const Problem& problem);

std::string describe(const DirectSchedule& schedule);

void apply(Launches& launches, Problem problem, const DirectSchedule& schedule);

}  // namespace warpweld::cpu::contraction
