#pragma once

// The importer's limits on a model. docs/semantics.md and docs/shapes.md list them.

#include <warpweld/model.hpp>

#include "compiler/builder/limits.hpp"

namespace warpweld::importer {

using builder::checkLimits;
using builder::invalid;
using builder::maxElements;
using builder::maxOps;
using builder::maxRank;
using builder::unsupported;

/// Protobuf's own limit.
inline constexpr size_t maxMessageBytes = (size_t{1} << 31U) - 1;
/// The deepest nesting of subgraphs and function calls.
inline constexpr int maxNesting = 64;
/// The most turns of a loop that is unrolled because it carries a sequence, or changes a rank.
inline constexpr int64_t maxWrittenTurns = 10'000;
/// The most parts that SplitToSequence makes, and the largest batch of a Scan of opset 8.
inline constexpr int64_t maxParts = 10'000;
/// The most elements in one slice for Unique, and the most rows in a matrix for Det.
inline constexpr int64_t maxUniqueWidth = 1024;
inline constexpr int64_t maxDeterminantSize = 64;
/// The largest kernel extent, stride, dilation or padding of a convolution or a pool.
inline constexpr int64_t maxWindowExtent = int64_t{1} << 22U;

/// Throws if inlining the model's functions would pass `maxOps`.
void checkNodeCount(const Model::Impl& model);

}  // namespace warpweld::importer
