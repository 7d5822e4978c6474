// GroupQueryAttention: several query heads share each head of a cache, in which each row of the batch has a
// length of its own.

#include <cmath>
#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

enum Input : uint8_t {
  Query,
  Key,
  Val,
  PastKey,
  PastValue,
  LastPositions,
  TotalLength,
  Cosines,
  Sines,
  Positions,
  ScoreBias,
  Sinks,
  KeyScale,
  ValueScale,
  QueryNorm,
  KeyNorm,
  QueryLengths,
};

void refuseOtherForms(const Node& node) {
  for (const char* name : {"sliding_window_cache", "qk_output", "kv_cache_bit_width"}) {
    if (node.flag(name)) unsupported(std::format("{} is not supported", name));
  }
  for (const char* name : {"k_quant_type", "v_quant_type"}) node.choice<bool>(name, {{"NONE", false}});
  if (node.has(KeyScale) || node.has(ValueScale)) unsupported("k_scale and v_scale are not supported");
  if (node.has(QueryLengths)) unsupported("query_seqlens is not supported");
}

/// The queries, keys and values, each as [batch, heads, sequence, depth]. They may be packed in the first
/// input.
Values projectionsOf(const Node& node) {
  const auto heads = node.attr<int64_t>("num_heads");
  const auto shared = node.attr<int64_t>("kv_num_heads");
  if (shared <= 0 || heads < shared || heads > INT32_MAX || heads % shared != 0)
    invalid(std::format("{} heads cannot share {}", heads, shared));
  const auto split = [&](Input index, int64_t count) {
    const Value x = widen(node.input(index, 3));
    return transpose(reshape(x, {x.extent(0), x.extent(1), count, x.dim(2) / count}), {0, 2, 1, 3});
  };
  if (node.has(Key)) return {split(Query, heads), split(Key, shared), split(Val, shared)};
  const Value all = split(Query, heads + 2 * shared);
  return {slice(all, 1, 0, heads), slice(all, 1, heads, shared), slice(all, 1, heads + shared, shared)};
}

/// Normalises and rotates queries or keys, if the node asks for that. `positions` is [batch, sequence].
Value prepared(const Node& node, Value x, Input norm, std::string_view epsilon, Value positions) {
  if (node.has(norm))
    x = node.call("RMSNormalization", {x, widen(node.input(norm))},
                  {{"epsilon", node.attr(epsilon, node.attr("qk_norm_epsilon", 1e-6))}});
  if (!node.flag("do_rotary")) return x;
  return node.call("RotaryEmbedding",
                   {x, widen(node.input(Cosines, 2)), widen(node.input(Sines, 2)), positions},
                   {{"interleaved", node.attr("rotary_interleaved", 0)},
                    {"rotary_embedding_dim", 2 * node.input(Cosines).dim(1)}});
}

/// The cache of `length` steps, in which `recent` follows each row's first `before` steps of the input
/// `past`.
Value updatedCache(const Node& node, Input past, Value recent, Value before, const Extent& length) {
  Graph& graph = node.graph();
  const Value place = positionsAlong(graph, length, 2, 4) - before;
  const Value fresh = gather(
      recent, {indicesAlong(graph, recent.extent(0), 0, 4), indicesAlong(graph, recent.extent(1), 1, 4),
               clip(place, 0, recent.extent(2) - 1), indicesAlong(graph, recent.extent(3), 3, 4)});
  const Value appended = where(place < recent.extent(2), fresh, 0);
  if (!node.has(past)) return appended;
  const Value old = widen(node.input(past, 4));
  return where(place < 0, pad(old, Extents(4), {0, 0, length - old.extent(2), 0}, ww::PadMode::Constant, 0),
               appended);
}

Values groupQueryAttention(const Node& node) {
  refuseOtherForms(node);
  Graph& graph = node.graph();
  const Values given = projectionsOf(node);
  const Extent batch = given[0].extent(0);
  const Extent steps = given[0].extent(2);
  const Extent total = node.extent(TotalLength);
  const std::string failure = "total_sequence_length is less than its sequence";
  if (!requireAtLeast(total, steps, failure)) invalid(failure);
  const Value ends = reshape(cast(node.input(LastPositions), DataType::I64), {batch, 1, 1, 1}) + 1;
  // A first prompt has nothing before it, and may be padded at its end.
  const Value before = max(ends - steps, 0);
  const Value query = before + positionsAlong(graph, steps, 2, 4);
  Value positions = reshape(query, {batch, steps});
  if (node.has(Positions)) {
    // A first prompt counts on from the first position alone.
    const Value ids = cast(node.input(Positions, 2), DataType::I64);
    const Value counted =
        slice(slice(ids, 0, 0, 1), 1, 0, 1) + cast(positionsAlong(graph, steps, 1, 2), DataType::I64);
    const Value isFirst = equal(cast(reshape(node.input(TotalLength), {1, 1}), DataType::I64), steps);
    positions = broadcast(where(isFirst, counted, ids), {batch, steps});
  }
  const Extent length = node.has(PastKey) ? max(total, node.input(PastKey, 4).extent(2)) : total;
  const Value queries = prepared(node, given[0], QueryNorm, "q_norm_epsilon", positions);
  const Value keys = updatedCache(
      node, PastKey, prepared(node, given[1], KeyNorm, "k_norm_epsilon", positions), before, length);
  const Value values = updatedCache(node, PastValue, given[2], before, length);

  // The rows of the heads that share keys are stacked, so that the keys are not repeated.
  const int64_t heads = queries.dim(1);
  const auto grouped = [&](Value a, Value b) {
    const Value product = matmul(reshape(a, {batch, b.dim(1), heads / b.dim(1) * steps, a.extent(3)}), b);
    return reshape(product, {batch, heads, steps, b.extent(3)});
  };
  const double stated = node.attr("scale", 0.0);
  Value scores = grouped(queries, transpose(slice(keys, 2, 0, total), {0, 1, 3, 2})) *
                 (stated != 0 ? stated : 1 / std::sqrt(static_cast<double>(queries.dim(3))));
  if (const double cap = node.attr("softcap", 0.0); cap > 0) scores = tanh(scores / cap) * cap;
  if (node.has(ScoreBias)) scores = scores + broadcast(widen(node.input(ScoreBias)), scores.extents());
  const Value key = positionsAlong(graph, total, 3, 4);
  Value isSeen = node.flag("causal", true) ? (key < ends) & (key <= query) : key < ends;
  if (const int64_t window = node.attr("local_window_size", -1); window >= 0)
    isSeen = isSeen & (query - key < window);
  scores = where(isSeen, scores, -infinity);

  // A sink is one more score, which has no value.
  Value sink = graph.splat(scores.type(), {},
                           node.attr("smooth_softmax", -1) == 1 ? 0 : std::numeric_limits<float>::lowest());
  if (node.has(Sinks)) sink = reshape(widen(node.input(Sinks)), {heads, 1, 1});
  const Value largest = max(reduce(scores, ww::Combiner::Max, {3}), sink);
  const Value e = exp(scores - largest);
  const Value y = grouped(e * (1 / (sum(e, {3}) + exp(sink - largest))), slice(values, 2, 0, total));
  const DataType type = node.input(Query).type();
  return {cast(reshape(transpose(y, {0, 2, 1, 3}), {batch, steps, heads * y.dim(3)}), type), cast(keys, type),
          cast(values, type)};
}

}  // namespace

void addGroupedAttention(Registry& registry) {
  registry.add("GroupQueryAttention", groupQueryAttention)
      .takes(17,
             "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
             "num_heads "
             "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
             "smooth_softmax "
             "softcap v_quant_type");
}

}  // namespace warpweld::importer::microsoft
