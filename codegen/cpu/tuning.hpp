#pragma once

#include <cstddef>
#include <cstdint>

/// The weights and thresholds that the CPU's schedules are chosen by. Each was found by timing, and none
/// bears on whether a kernel is right.
namespace warpweld::cpu::tuning {

inline constexpr int64_t floatsPerCacheLine = 16;

//===- Stages: pointwise ops, samplers and reductions -===//

inline constexpr double storeCycles = 2;
/// The cycles to reduce the lanes of one vector to a scalar.
inline constexpr double combineLanesCycles = 10;
/// A kernel of fewer cycles is not worth waking a thread for.
inline constexpr double minParallelCycles = 8000;
inline constexpr double minTaskCycles = 1500;
/// The most expression nodes that a stage may have after unrolling.
inline constexpr size_t maxUnrolledNodes = 1500;
/// From this length on, a row's borders become separate stages, so that threads can share its interior.
inline constexpr int64_t longRow = 1 << 14;
/// The hardware prefetcher can follow this many buffers that are read side by side.
inline constexpr size_t fewStreams = 6;
/// A reduction that computes more vector values than this is widened to two registers, not four.
inline constexpr size_t fewVectors = 64;
/// A loop body with more nodes than this is not duplicated for a tail vector or for extra accumulators.
inline constexpr size_t shortBody = 60;
/// A reduction of at least `longLoop` iterations gets this many independent accumulators, to hide latency.
inline constexpr int64_t accumulators = 4;
inline constexpr int64_t longLoop = 128;
/// The longest row that a task precomputes into a table.
inline constexpr int64_t maxRowElements = 1 << 17;
/// Rows that share a reduction are taken in blocks of about this many elements, and of at most so many rows.
inline constexpr int64_t elementsInBlockOfRows = 2048;
inline constexpr int64_t mostRowsInBlock = 16;
/// Resized rows of at most this length are taken in blocks too.
inline constexpr int64_t shortResizedRow = 64;
/// A transposition goes through a long axis in blocks of this length.
inline constexpr int64_t transposedBlock = 128;
/// Computing one element in a lane of its own, with gathered loads, costs as much as this many elements of a
/// precomputed row.
inline constexpr int64_t gatherPenalty = 4;
/// The longest reduction over sampling points whose coordinates are all precomputed together.
inline constexpr int64_t maxPointsInSum = 16;
/// A smaller buffer is not prefetched, since it is likely to be in a near cache already.
inline constexpr int64_t minPrefetchedBytes = 1 << 20;
/// With more planes than this, their rows do not all stay in the cache, so the next plane is prefetched.
inline constexpr int64_t fewPlanes = 4;
/// A sampler's few planes are unrolled if each has at most this many nodes of its own.
inline constexpr int64_t shortPlaneBody = 80;
/// A sampler prefetches its grid and its result this many pixels ahead.
inline constexpr int64_t sampledPixelsAhead = 512;
/// A sampler prefetches this many rows below the pixel that its first lane reads. If the grid is smooth, that
/// is below the other lanes' pixels too.
inline constexpr int64_t sampledRowsAhead = 12;

//===- Samplers with vectors of channels -===//

/// Fewer channels than this are sampled plane by plane.
inline constexpr int64_t fewestSampledChannels = 6;
/// An image's planes are interleaved if each element is read this often on average.
inline constexpr int64_t readsToInterleave = 2;
/// What a loop whose trip count comes from the data is taken for, as over the samples of RoiAlign's bin.
inline constexpr int64_t usualCountedTrips = 2;
/// A point's weights serve up to this many registers of channels.
inline constexpr int64_t mostChannelRegisters = 4;
/// The samples and the points in a task's tile, which stays in the L1 cache with the points' weights.
inline constexpr int64_t sampledTileElements = 4096;
inline constexpr int64_t mostPointsInTile = 256;
/// A point prefetches this far below its last tap, in units of the distance from its first tap to its last.
inline constexpr int64_t sampledSpansAhead = 2;
/// Shorter rows of points are joined.
inline constexpr int64_t shortRowOfPoints = 256;

//===- Symbolic extents -===//

/// A symbolic loop counts as at least this long, since one whose nominal length is 1 may well be longer.
inline constexpr int64_t shortestSymbolicLoop = 4;
/// A symbolic loop gets vectors of several registers from this nominal length on. A run with less than one
/// vector falls back to scalar code.
inline constexpr int64_t longSymbolicLoop = 4096;
/// A block may span this many times the nominal length of a symbolic axis.
inline constexpr int64_t blockHeadroom = 2;
/// The widest tile, in vectors, over a symbolic number of filters. A narrow one overlaps less at the end.
inline constexpr int64_t mostSymbolicVectors = 2;
/// The widest and the flattest tile over a symbolic number of pixels. The cost model likes flatter ones,
/// which overlap less at the end, but those wait for their weights.
inline constexpr int64_t mostVectorsForSymbolicRows = 4;
inline constexpr int64_t fewestSymbolicRows = 4;
/// With a symbolic number of passes over a panel of weights, the next is prefetched during this many.
inline constexpr int64_t prefetchingPasses = 8;
/// Winograd's shared input is cut into blocks of at least this many patches, if their number is symbolic.
inline constexpr int64_t leastSharedPatches = 64;

//===- Register tiles of convs and matmuls -===//

/// The most rows in a tile. Each row is a stream through memory, and more streams are slower. The second
/// limit is for tiles that are narrower than one vector.
inline constexpr int64_t mostTileRows = 8;
inline constexpr int64_t mostShortTileRows = 14;
/// Rows whose distance is a multiple of `aliasingBytes` map to few sets of the L1 cache, so a tile then has
/// at most `cacheWays` rows.
inline constexpr int64_t aliasingBytes = 1024;
inline constexpr int64_t cacheWays = 7;
/// With fewer independent sums, an FMA waits for the one before it.
inline constexpr int64_t sumsInFlight = 8;
/// A tile's loop over channels is unrolled by `channelsPerTurn`, if there are at least `manyChannels`.
inline constexpr int64_t channelsPerTurn = 4;
inline constexpr int64_t manyChannels = 32;

//===- Direct convs and matmuls -===//

/// Enough tasks for all threads to finish at about the same time.
inline constexpr int64_t tasksPerThread = 32;
/// The fewest products that are worth a task.
inline constexpr int64_t leastProducts = 32 << 10;
/// The least height of a block whose input is copied. The windows of adjacent blocks overlap, and a taller
/// block copies less of the input twice.
inline constexpr int64_t stagedRows = 4;
/// If the blocks' windows would copy the input more often than this, it is copied once as a whole.
inline constexpr int64_t mostInputCopies = 4;
/// The greatest stride for which the input is copied in `Layout::Phased`.
inline constexpr int64_t mostStagedPhases = 4;
/// The cycles to move one element between the channels-last and planar layouts.
inline constexpr double transposeCycles = 2;
/// An epilogue of at most `shortEpilogue` operations is unrolled over a tile's registers, if the sum has at
/// most `shortSum` terms.
inline constexpr int64_t shortEpilogue = 8;
inline constexpr int64_t shortSum = 128;
/// Weights that are not constant are read in place if at most this many pixels use them, and else packed.
inline constexpr int64_t fewPixels = 64;
/// Narrow weights that more pixels use are expanded to f32 before the tiles read them.
inline constexpr int64_t pixelsToExpandWeights = 32;
inline constexpr int64_t weightRowsAhead = 8;
/// Taps in the padding are skipped if the leading padding is at least the input's extent over this number.
inline constexpr int64_t widePaddingDivisor = 8;
/// Rows shorter than this are merged into one axis even if the epilogue then needs a division, which costs
/// less than partly filled tiles do.
inline constexpr int64_t shortRow = 16;

/// Sampling one element by gathers costs as much as moving this many between the layouts.
inline constexpr int64_t gatherTransposes = 2;
/// A deformable conv's task samples at least this many pixels, which share each panel of weights.
inline constexpr int64_t fewestSampledPixels = 48;

//===- Depthwise convs -===//

/// The taps along a row are unrolled, so there may be this many at most.
inline constexpr int64_t mostDepthwiseTaps = 32;
inline constexpr int64_t mostDepthwisePixels = 8;
/// Each tile at the border of a row has code of its own. Past this many, the input is copied with its
/// padding.
inline constexpr int64_t mostBorderTiles = 6;
/// The most tiles of a row in one task.
inline constexpr int64_t tilesPerTask = 64;
/// With fewer rows than this, the groups are shared out between tasks as well.
inline constexpr int64_t enoughRows = 24;

//===- Transposed convs -===//

/// Each phase of the stride is a launch of its own, up to `mostPhases`. Past `fewPhases`, one launch for all
/// phases and another for the epilogue is faster.
inline constexpr int64_t mostPhases = 64;
inline constexpr int64_t fewPhases = 4;
/// If a vector has this many times as many lanes as there are filters, the input is copied into planes.
inline constexpr int64_t emptyLanesFactor = 4;

//===- Winograd, whose costs count in FMAs -===//

/// The cost of reading one vector from main memory.
inline constexpr double memoryCost = 13;
/// The cost of the input or output transform, for one vector of one point.
inline constexpr double transformCost = 6;
/// In an image with sides this long, most patches read no padding.
inline constexpr int64_t sideWithInterior = 24;
/// Up to this dilation, the lattices of an image of any usual size fill Winograd's patches.
inline constexpr int64_t smallDilation = 4;
/// Winograd loses a little precision, so it has to take less than this share of the direct conv's time.
inline constexpr double winogradShare = 0.9;

}  // namespace warpweld::cpu::tuning
