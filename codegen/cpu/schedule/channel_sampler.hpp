#pragma once

#include "codegen/cpu/schedule/stage_schedule.hpp"
#include "codegen/cpu/schedule/tables.hpp"
#include "codegen/kernel/index.hpp"

namespace warpweld::cpu {

/// The channels that one vector of a sampler holds.
int64_t channelLanes(const Machine& machine, kernel::Expr channel);

/// Builds the code that runs `stores` for all values of `point` and `channel`, inside the loops `outer`. The
/// coordinates come first, a vector of points at a time, and then each point's vectors of channels.
Block samplePoints(kernel::Kernel& kernel, const Machine& machine, Stores stores, kernel::Expr point,
                   kernel::Expr channel, llvm::ArrayRef<kernel::Expr> outer);

/// Schedules a stage whose sampler reads interleaved planes (see planes.hpp), and whose result may be planar:
///
///     for block of channels, other loops..., block of points        the tasks
///       for vector of points      coordinates and weights
///       for point
///         tile = the samples, as vectors of channels
///       for four channels, vector of points
///         stores, from the transposed tile
///
/// A result with its channels last needs no tile.
class ChannelSampler {
 public:
  /// Appends to `samplers` the schedules for the stage's first channels, and to `copies` as
  /// `interleavePlanes` does. Returns the number of those channels: 0 if another schedule suits the stage
  /// better, and else all but a few that would leave a vector nearly empty.
  static int64_t cover(kernel::Kernel& kernel, const Machine& machine, const kernel::Stage& whole,
                       kernel::Expr all, std::vector<kernel::Stage>& copies,
                       std::vector<ChannelSampler>& samplers);

  /// The number of tasks, and the code of one.
  Extent tasks() const { return kernel::tripsOf(outer_); }
  Block build(kernel::Expr task) const;

 private:
  using Expr = kernel::Expr;

  /// `width` divides the number of channels.
  ChannelSampler(kernel::Kernel& kernel, const Machine& machine, kernel::Stage stage, Expr channel,
                 int64_t width);

  kernel::Kernel* kernel_;
  const Machine* machine_;
  Stores stores_;
  std::vector<Expr> outer_;
  /// Within a block.
  Expr point_;
  Expr channel_;
};

}  // namespace warpweld::cpu
