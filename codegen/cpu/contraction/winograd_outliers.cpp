#include "codegen/cpu/contraction/winograd_outliers.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/cpu/contraction/tiling.hpp"
#include "runtime/tensor/floats.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;
using kernel::Substitution;
using kernel::Type;

constexpr int64_t windowSide = 3;
/// The largest allowed ratio of a patch's energy to that of its weakest window. With uniform data the ratio
/// of a 6x6 patch is 4, so an output's rounding error is at most about 23 times what uniform data would give.
constexpr double greatestRatio = 2048;
/// Floors that keep squares and their weighted sums away from subnormal numbers, which are slow.
constexpr double leastSquare = 1e-20;
constexpr double leastChannelWeight = 1e-12;
/// The filters that share each load of the input when a patch is computed again.
constexpr int64_t filtersPerTile = 8;

/// For each channel of each group, the sum of its weights' squares divided by the group's greatest such sum.
/// A weight that is not finite makes one entry NaN, so that every patch is recomputed directly.
Tensor channelWeightsOf(const Tensor& filters, int64_t groups) {
  constexpr int64_t taps = 9;
  const int64_t channels = filters.shape()[1];
  const Tensor floats = asFloats(filters);
  const Tensor table = Tensor::allocate(DataType::F32, {groups * channels});
  const auto* weights = floats.data<float>();
  for (int64_t group = 0; group < groups; ++group) {
    std::vector<double> sums(channels);
    for (int64_t filter = 0; filter < filters.shape()[0] / groups; ++filter) {
      for (double& sum : sums) {
        sum += std::transform_reduce(weights, weights + taps, weights, 0.0F);
        weights += taps;
      }
    }
    const double greatest = std::max(std::ranges::max(sums), std::numeric_limits<double>::min());
    std::ranges::transform(sums, table.mutableData<float>() + group * channels, [&](double sum) {
      return static_cast<float>(std::max(sum / greatest, leastChannelWeight));
    });
  }
  return table;
}

Expr sumOfSquares(llvm::ArrayRef<Expr> values, bool hasFma) {
  Expr sum = like(values.front(), leastSquare);
  for (const Expr value : values) sum = hasFma ? fma(value, value, sum) : value * value + sum;
  return sum;
}

/// A verdict is the patch's energy less the most that it may have. It is positive or NaN for an outlier.
Expr verdictOf(Expr energy, Expr weakest) { return energy - weakest * greatestRatio; }
Expr hasOutlier(Expr verdict) { return ~(verdict <= 0); }

}  // namespace

Outliers::Outliers(Launches& launches, const Problem& problem, int64_t side, const Tensor& filters,
                   int verdicts)
    : launches_(&launches),
      problem_(&problem),
      side_(side),
      points_(side + windowSide - 1),
      lanes_(std::min(launches.lanes(Type::F32), problem.channel.extent())),
      channelWeights_(launches.kernel().addTable(channelWeightsOf(filters, problem.group.extent()))),
      columnEnergies_(launches.addLocal(Type::F32, roundUp(problem.channel.extent(), lanes_) * points_)),
      verdicts_(verdicts) {}

Outliers::Channels Outliers::newChannels() const {
  const int64_t channels = problem_->channel.extent();
  const Expr vector = problem_->context().variable("v", ceilDiv(channels, lanes_));
  const Expr lane = problem_->context().lane(lanes_);
  return {vector, lane, pieceStart(vector, lanes_, channels) + lane};
}

Expr Outliers::weightedSum(const Channels& channels, Expr squares) const {
  return kernel::reduce({Op::Add,
                         like(squares, 0),
                         {channels.vector, channels.lane},
                         {squares * load(Type::F32, channelWeights_,
                                         problem_->group * problem_->channel.extent() + channels.channel)}});
}

Expr Outliers::energyAt(const Channels& channels, const Exprs& coordinates) const {
  const Expr pixel = problem_->paddedInputAt(problem_->group, channels.channel, coordinates);
  return weightedSum(channels, sumOfSquares(pixel, launches_->machine().hasFma));
}

Exprs Outliers::inputCoordinates(const Patch& patch, Expr row, Expr column) const {
  return {patch.corner[0], patch.corner[1] + row - problem_->axes[1].low,
          patch.corner[2] + column - problem_->axes[2].low};
}

kernel::Store Outliers::measureColumn(const Exprs& pixels, Expr column, Expr vector, Expr lane) const {
  return {columnEnergies_, (vector * points_ + column) * lanes_ + lane,
          sumOfSquares(pixels, launches_->machine().hasFma)};
}

/// A cheap lower bound on the energy of every window. With a side of 2 or 4, each window holds one of the
/// pixels at the patch's centre.
Expr Outliers::weakestCentre(const Patch& patch, const Channels& channels) const {
  kernel::Context& context = problem_->context();
  const int64_t first = side_ / 2;
  Expr weakest;
  for (int64_t row = first; row < side_; ++row) {
    for (int64_t column = first; column < side_; ++column) {
      Exprs coordinates = inputCoordinates(patch, context.index(row), context.index(column));
      for (const auto [axis, coordinate] : llvm::zip_equal(problem_->axes, coordinates)) {
        // A window that holds a padding pixel and overlaps the image also holds the nearest pixel of the
        // image.
        const Extent high = axis.span(axis.output.length()) - axis.low - axis.input.length();
        if (isAtLeast(windowSide - 1, max(high, axis.low)))
          coordinate = clamp(coordinate, 0, axis.input.length() - 1);
      }
      const Expr energy = energyAt(channels, coordinates);
      weakest = weakest ? min(weakest, energy) : energy;
    }
  }
  return weakest;
}

/// The least energy among the windows of the patch's outputs. Appends to `code` the loops that must run
/// first.
Expr Outliers::weakestWindow(const Patch& patch, Block& code) const {
  kernel::Context& context = problem_->context();
  const int energies = launches_->addLocal(Type::F32, points_ * points_);
  const Expr row = context.variable("y", points_);
  const Expr column = context.variable("x", points_);
  const Expr energy = energyAt(newChannels(), inputCoordinates(patch, row, column));
  append(code, loops({row, column}, stores({{energies, row * points_ + column, energy}})));

  const Exprs output = outputLoops(patch);
  const Expr down = context.variable("k", windowSide);
  const Expr across = context.variable("k", windowSide);
  const Expr tap = load(Type::F32, energies, (output[0] + down) * points_ + output[1] + across, patch.loops);
  const Expr window = kernel::reduce({Op::Add, like(tap, 0), {down, across}, {tap}});
  return kernel::reduce({Op::Min, identityOf(context, Op::Min, Type::F32), {output[0], output[1]}, {window}});
}

Exprs Outliers::outputLoops(const Patch& patch) const {
  Exprs variables;
  for (const size_t axis : {1, 2})
    variables.push_back(
        loopOverPiece(floorDiv(patch.corner[axis], side_), side_, problem_->axes[axis].output.length()));
  return variables;
}

Block Outliers::judge(const Patch& patch) const {
  const Channels channels = newChannels();
  const auto columnEnergy = [&](int64_t column) {
    return load(Type::F32, columnEnergies_, (channels.vector * points_ + column) * lanes_ + channels.lane,
                patch.loops);
  };
  Expr squares = columnEnergy(0);
  for (int64_t column = 1; column < points_; ++column) squares = squares + columnEnergy(column);
  const Expr energy = weightedSum(channels, squares);
  const Expr quick = verdictOf(energy, weakestCentre(patch, channels));

  Block exactCheck;
  const Expr exact = verdictOf(energy, weakestWindow(patch, exactCheck));
  append(exactCheck, stores({{verdicts_, patch.slot, exact}}));
  Block block = stores({{verdicts_, patch.slot, quick}});
  append(block, when(hasOutlier(quick), std::move(exactCheck)));
  return block;
}

// The filter is read in its original layout, so that the rare case takes no memory for a packed copy. Its
// elements are therefore broadcast, and the lanes run over the patch's pixels:
//
//     for row, column, channel        copy the patch's inputs into planes
//     for tile of filters
//       for vector of pixels          the lanes past the end of a row of outputs are not used
//         sum over channels and taps
//       for row, column, filter       the epilogue
Block Outliers::recompute(const Patch& patch, Expr first, Expr count, int64_t most) const {
  const Problem& problem = *problem_;
  kernel::Context& context = problem.context();
  const int64_t lanes = launches_->lanes(Type::F32);
  const int64_t area = points_ * points_;
  const int64_t pixels = roundUp((side_ - 1) * points_ + side_, lanes);
  const int planes = launches_->addLocal(Type::F32, problem.channel.extent() * area + lanes);
  const Expr channel = context.variable("c", problem.channel.extent());
  const Expr row = context.variable("y", points_);
  const Expr column = context.variable("x", points_);
  const Expr input = problem.paddedInputAt(problem.group, channel, inputCoordinates(patch, row, column));
  Block block =
      loops({row, column, channel}, stores({{planes, channel * area + row * points_ + column, input}}));

  const int64_t together = std::min(filtersPerTile, problem.filter.extent());
  const Expr tile = countTo(floorDiv(count + (together - 1), together), ceilDiv(most, together));
  // The last tile moves back, but only the filters that were asked for are stored.
  const Expr wanted = first + tile * together;
  const Expr start = clamp(wanted, 0, problem.filter.extent() - together);
  const Expr vector = context.variable("v", pixels / lanes);
  const Expr pixel = vector * lanes + context.lane(lanes);
  const Exprs steps{problem.channel, problem.axes[1].tap, problem.axes[2].tap};
  const Expr tap =
      load(Type::F32, planes, steps[0] * area + steps[1] * points_ + steps[2] + pixel, patch.loops);
  const int sums = launches_->addLocal(Type::F32, together * pixels);
  std::vector<kernel::Store> products;
  for (int64_t i = 0; i < together; ++i) {
    const Expr weight = Substitution(problem.filter, start + i)(problem.weight);
    products.push_back(
        {sums, pixel + i * pixels,
         kernel::reduce({Op::Add, like(tap, 0), {steps.begin(), steps.end()}, {tap * weight}})});
  }
  Block eachTile = loops(vector, stores(products));

  const Exprs output = outputLoops(patch);
  const Expr member = countTo(clamp(count - tile * together, 1, together), together);
  const Expr filter = clamp(wanted + member, 0, problem.filter.extent() - 1);
  Exprs written = patch.loops;
  written.push_back(tile);
  const Expr sum =
      load(Type::F32, sums, clamp(filter - start, 0, together - 1) * pixels + output[0] * points_ + output[1],
           written);
  const Exprs position{patch.corner[0], patch.corner[1] + output[0], patch.corner[2] + output[1]};
  append(eachTile,
         loops({output[0], output[1], member}, problem.storesAt(problem.group, filter, position, sum)));
  append(block, loops(tile, std::move(eachTile)));
  return when(hasOutlier(load(Type::F32, verdicts_, patch.slot, patch.loops)), std::move(block));
}

}  // namespace warpweld::cpu::contraction
