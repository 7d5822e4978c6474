#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// Builds the code that finds outliers in a Winograd conv's input: a NaN, an infinity, or a no-data mark such
/// as -9999. Without it, an outlier would spread over a whole patch of outputs.
///
/// Winograd's transforms mix all the inputs of a patch, and rely on cancellation to remove those that an
/// output does not read. That fails where one input is far larger than the inputs of some output. So each
/// patch is measured as it is transformed, and the rare patch with an outlier is recomputed as a direct conv.
///
/// The measure is energy: the sum of squares, with each channel weighted by the squares of its weights. A
/// patch has an outlier if its energy is not finite, or is many times that of the 3x3 window of one of its
/// outputs.
class Outliers {
 public:
  /// A patch has `side` by `side` outputs. `filters` is [groups * M, C, 3, 3]. `verdicts` is a buffer with an
  /// f32 for each patch that is in flight.
  Outliers(Launches& launches, const Problem& problem, int64_t side, const Tensor& filters, int verdicts);

  /// A patch: its first output pixel, its index in `verdicts`, and the loops that enclose its code.
  struct Patch {
    Exprs corner;
    Expr slot;
    Exprs loops;
  };

  /// Records the energy of `pixels`, one column of a patch's inputs in one vector of channels.
  kernel::Store measureColumn(const Exprs& pixels, Expr column, Expr vector, Expr lane) const;
  /// Stores the patch's verdict, a number that says whether it has an outlier. Runs after every column of the
  /// patch has been measured.
  Block judge(const Patch& patch) const;
  /// If the patch has an outlier, recomputes its outputs for the `count` filters from `first` on. `most` is
  /// an upper bound on `count`.
  Block recompute(const Patch& patch, Expr first, Expr count, int64_t most) const;

 private:
  /// The variables of a loop over all channels, and the channel that they stand for.
  struct Channels {
    Expr vector;
    Expr lane;
    Expr channel;
  };
  Channels newChannels() const;
  Expr weightedSum(const Channels& channels, Expr squares) const;
  Expr energyAt(const Channels& channels, const Exprs& coordinates) const;
  Exprs inputCoordinates(const Patch& patch, Expr row, Expr column) const;
  /// Variables over the rows and the columns of the patch's outputs that lie inside the image.
  Exprs outputLoops(const Patch& patch) const;
  Expr weakestCentre(const Patch& patch, const Channels& channels) const;
  Expr weakestWindow(const Patch& patch, Block& code) const;

  Launches* launches_;
  const Problem* problem_;
  int64_t side_;
  /// The inputs along one side of a patch.
  int64_t points_;
  int64_t lanes_;
  int channelWeights_;
  /// [vector of channels][column][lane]
  int columnEnergies_;
  int verdicts_;
};

}  // namespace warpweld::cpu::contraction
