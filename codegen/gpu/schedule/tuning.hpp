#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/extent/extent.hpp"

/// The thresholds and costs that choose GPU schedules. Only the functions that choose read this file: those
/// that write a kernel take their numbers from the schedule. A symbolic extent counts as its nominal size.
namespace warpweld::gpu {

/// The rows and columns of a GEMM's result that one block computes, and the block's threads.
struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
  int threads = 0;
};

/// These come from the hardware's published limits, not from measurements.
namespace tuning {

// Every kernel but a GEMM.
inline constexpr int threads = 256;
inline constexpr std::array otherThreads{128, 512};
/// About as many threads as keep a large GPU's memory busy.
inline constexpr int64_t enoughThreads = 65536;

// Vectors: the neighbouring elements that one thread computes.
/// A thread holds no more loaded values than this, and computes no more nodes.
inline constexpr int64_t mostLoadedValues = 96;
inline constexpr int64_t mostNodes = 2048;
/// With a longer stride than this, the loads of a warp are far apart even without vectors.
inline constexpr int64_t longestVectorStride = 4;

// Maps.
/// With fewer elements, vectors leave too few threads. The second is for elements that contain a reduction.
inline constexpr int64_t fewestForVectors = 1024;
inline constexpr int64_t fewestForVectorLoops = 8192;
/// A thread's loop has to save this many operations on each element, and this share of them.
inline constexpr int64_t leastSaving = 16;
inline constexpr double leastSavedShare = 0.25;
/// A longer loop over the innermost axis would scatter a warp's stores.
inline constexpr int64_t longestInnermostLoop = 4;
/// To gain threads, a loop is cut to a divisor of its length near the first, but not below the second.
inline constexpr int64_t usualLoop = 8;
inline constexpr int64_t shortestLoop = 4;

// Transposes.
/// The least extent of both axes, and the least stride that is worth a tile.
inline constexpr int64_t shortestTransposedSide = 12;
inline constexpr size_t mostTransposedLoads = 4;

// Separable resizes.
inline constexpr int64_t mostSharedRowBytes = 40 << 10;
/// A row is kept if an element takes this many loads, and is read this often. Bilinear taps miss the first.
inline constexpr size_t leastRowLoads = 6;
inline constexpr double leastRowReads = 1.5;
/// A block takes rows until it has this many elements to blend. With channels last it takes this many
/// channels.
inline constexpr int64_t blendedEachBlock = 1024;
inline constexpr int64_t channelsEachBlock = 32;

// Reductions.
/// Shorter reductions are left to one thread: those along memory, and those across it.
inline constexpr int64_t shortestAlong = 8;
inline constexpr int64_t shortestAcross = 64;
/// No candidate leaves a longer reduction to one thread, unless the default does.
inline constexpr int64_t longestForOneThread = 1024;
inline constexpr int64_t shortestForVectorTerms = 128;
/// Across memory, a block has many teams if the results are many or the reduction is short, and else few.
inline constexpr int64_t manyTeams = 32;
inline constexpr int64_t fewTeams = 8;
inline constexpr int64_t manyResults = 2048;
inline constexpr int64_t shortAcross = 256;
/// A team grows past a warp while each lane keeps this many turns: if the GPU is not yet full, and if it is.
inline constexpr int64_t leastTurnsWhileIdle = 1;
inline constexpr int64_t leastTurnsWhenFull = 8;
/// A row's elements are dealt to several blocks only if each lane keeps this many.
inline constexpr int64_t leastElementsEachLane = 16;
/// With fewer results than `enoughBlocks`, a long reduction is split among blocks.
inline constexpr int64_t enoughBlocks = 128;
inline constexpr int64_t termsEachBlock = 16384;
inline constexpr int64_t mostParts = 512;
/// Where the results are symbolic and turn out to be many, there are fewer parts.
inline constexpr int64_t mostPartialResults = 2 * mostParts * enoughBlocks;
/// A longer reduction that several teams would each repeat is computed once, by an earlier launch.
inline constexpr int64_t longestRepeated = 2048;

// Depthwise convs.
inline constexpr int64_t mostUnrolledTaps = 11;
/// The outputs of a thread: where there are enough threads, and where there are not.
inline constexpr int64_t longStrip = 4;
inline constexpr int64_t shortStrip = 2;

// GEMMs.
inline constexpr std::array<Tile, 8> tiles{{{128, 128, 256},
                                            {128, 64, 256},
                                            {64, 64, 256},
                                            {128, 32, 256},
                                            {64, 32, 128},
                                            {32, 64, 128},
                                            {128, 16, 128},
                                            {32, 32, 64}}};
/// The most sums in a tile that is multiplied without a warp's matrix instructions.
inline constexpr int64_t largestTileOfThreads = 8192;
/// The most sums that pass through shared memory at once, on their way to the epilogue.
inline constexpr int64_t sumsEachBand = 4096;
/// The tiles along the depth that are in shared memory or on their way there, where copies are direct.
inline constexpr int64_t stages = 3;
inline constexpr std::array<int64_t, 2> otherStages{2, 4};
/// What a block may declare.
inline constexpr int64_t mostSharedBytes = 48 << 10;
/// How many of the tiles are candidates, the cheapest first.
inline constexpr size_t candidateTiles = 4;
/// A thinner product would waste most of the smallest tile.
inline constexpr int64_t fewestRows = 8;
inline constexpr int64_t fewestColumns = 4;
inline constexpr int64_t leastDepth = 8;
/// About as many as a large GPU has.
inline constexpr int64_t multiprocessors = 128;
inline constexpr int64_t mostSplits = 16;
/// No candidate splits a product that has this many blocks without a split. A run has a counter for each.
inline constexpr int64_t mostBlocksToSplit = 512;
/// The cost model, in FMAs of one step along the depth. Starting and ending a block cost a few steps.
inline constexpr int64_t costOfLoad = 24;
inline constexpr int64_t costOfLatency = 5000;
inline constexpr int64_t costOfMeeting = 15000;
inline constexpr int64_t speedOfMatrixUnit = 4;
inline constexpr int64_t stepsOfOverhead = 3;

// Attention: queries by keys, and queries by a value's elements. The first tile that wastes little is the
// default.
inline constexpr std::array<Tile, 4> attentionTiles{
    {{64, 64, 256}, {32, 64, 128}, {64, 32, 128}, {32, 32, 64}}};

// Sorts.
inline constexpr int64_t firstRun = 256;
inline constexpr int64_t fanIn = 8;

}  // namespace tuning

/// How one candidate departs from the default. A kind of kernel ignores what does not apply to it.
struct Variation {
  enum class Work : uint8_t { Usual, Less, More };

  /// The work of one thread or block, such as its vectors, loops and share of a sum.
  Work work = Work::Usual;
  /// Whether to take the other kind of schedule that can compute the stage, if there is one.
  bool otherKind = false;
  /// The place of a GEMM's tile among all tiles, from the cheapest on.
  size_t tileRank = 0;
  int threads = tuning::threads;
  int64_t stages = tuning::stages;

  /// An amount of work, halved or doubled as `work` says.
  template <typename Number>
  Number scaleWork(const Number& usual) const {
    if (work == Work::Less) return ceilDiv(usual, 2);
    return work == Work::More ? usual * 2 : usual;
  }
  /// The number of threads or parts that share some work, which goes the other way.
  template <typename Number>
  Number scaleSharers(const Number& usual) const {
    if (work == Work::More) return ceilDiv(usual, 2);
    return work == Work::Less ? usual * 2 : usual;
  }
};

}  // namespace warpweld::gpu
