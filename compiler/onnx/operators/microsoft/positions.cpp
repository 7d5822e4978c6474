// How transformers tell attention the positions of their tokens.

#include <cmath>
#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

/// `is_packed_batching` only lifts a check on the sequence's length, which is not made here.
Value rotaryEmbedding(const Node& node) {
  if (node.attr("scale", 1.0) != 1)
    unsupported("scale is not 1, and ONNX Runtime does not define its effect");
  const Value x = node.input(0);
  const Extents tokens = {x.extent(0), x.extent(x.rank() == 4 ? 2 : 1)};
  Value positions = cast(node.input(1), DataType::I64);
  // A single number is the position of the first token.
  if (positions.rank() < 2)
    positions = reshape(positions, {}) + positionsAlong(node.graph(), tokens[1], 1, 2);
  const int64_t width = 2 * node.input(2, 2).dim(1);
  int64_t heads = node.attr("num_heads", 0);
  if (heads == 0) heads = x.rank() == 4 ? x.dim(1) : x.dim(2) / std::max<int64_t>(width, 1);
  const int64_t stated = node.attr("rotary_embedding_dim", 0);
  return node.call(
      "RotaryEmbedding", {x, node.input(2), node.input(3), broadcast(positions, tokens)},
      {{"interleaved", node.attr("interleaved", 0)}, {"num_heads", heads}, {"rotary_embedding_dim", stated}});
}

/// T5's bias: near distances have a bucket each, and far ones share buckets on a logarithmic scale. The table
/// is declared as [buckets, heads], but holds one head after the other.
Value relativePositionBias(const Node& node) {
  Graph& graph = node.graph();
  const Value table = reshape(node.input(0, 2), {node.input(0).dim(1), node.input(0).dim(0)});
  const bool isBidirectional = node.flag("is_bidirectional");
  const int64_t buckets = table.dim(1) / (isBidirectional ? 2 : 1);
  const int64_t exact = buckets / 2;
  const auto farthest = node.attr<int64_t>("max_distance");
  if (exact < 1 || farthest <= exact)
    invalid(std::format("max_distance is {}, which does not fit {} buckets", farthest, buckets));
  const Value ahead =
      positionsAlong(graph, node.extent(2), 3, 4) - positionsAlong(graph, node.extent(1), 2, 4);
  const Value distance = isBidirectional ? abs(ahead) : max(-ahead, 0);
  // Counting the buckets' first distances, rather than taking a logarithm, is exact on every target.
  Value bucket = min(distance, exact);
  for (int64_t step = 1; step < buckets - exact; ++step) {
    const double share = static_cast<double>(step) / static_cast<double>(buckets - exact);
    const double first = static_cast<double>(exact) *
                         std::pow(static_cast<double>(farthest) / static_cast<double>(exact), share);
    bucket = bucket + cast(distance >= std::ceil(first - 1e-9), DataType::I64);
  }
  if (isBidirectional) bucket = where(ahead > 0, bucket + buckets, bucket);
  return gather(table, {positionsAlong(graph, table.extent(0), 1, 4), bucket});
}

/// WavLM's bias: that of T5, scaled by two gates that each query computes.
Value gatedRelativePositionBias(const Node& node, Value queries) {
  if (node.has(6))
    unsupported("token_offset belongs to ONNX Runtime's packing mode: optimise the model without it");
  const auto heads = node.attr<int64_t>("num_heads");
  const Value weights = widen(node.input(3, 2));
  const Value split =
      reshape(queries + widen(node.input(1)), {queries.extent(0), queries.extent(1), heads, weights.dim(0)});
  const Value features = transpose(matmul(split, weights) + widen(node.input(4)), {0, 2, 1, 3});
  const auto gate = [&](int64_t half) {
    return sigmoid(sum(slice(features, 3, half * weights.dim(1) / 2, weights.dim(1) / 2), {3}));
  };
  return (gate(0) * (gate(1) * widen(node.input(5)) - 1) + 2) * widen(node.input(2));
}

}  // namespace

void addPositions(Registry& registry) {
  registry.add("RotaryEmbedding", rotaryEmbedding)
      .takes(4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale");
  registry.add("RelativePositionBias", relativePositionBias, {.constant = {1, 2}})
      .takes(3, "is_bidirectional max_distance");
  registry.addFormula("GatedRelativePositionBias", gatedRelativePositionBias).takes(7, "num_heads");
}

}  // namespace warpweld::importer::microsoft
