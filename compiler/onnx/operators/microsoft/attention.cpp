// Attention as ONNX Runtime's transformer tools write it. Unlike in ONNX's own Attention, a mask adds a large
// negative number to the scores, so a row that is masked throughout still has weights.

#include <cmath>
#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

/// [batch, sequence, heads * depth] as [batch, heads, sequence, depth].
Value splitHeads(const Node& node, Value x) {
  const auto heads = node.attr<int64_t>("num_heads");
  if (x.rank() != 3 || heads <= 0 || x.dim(2) % heads != 0)
    invalid(std::format("num_heads is {}, which does not fit {}", heads, x.describe()));
  return transpose(reshape(x, {x.extent(0), x.extent(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

/// The keys or the values of all steps so far.
struct History {
  Value all;
  /// What the operator gives back for the next step.
  Value present;
};

/// Appends `recent` to the first `length` steps of `past`, which may be absent. A `past` that is a shared
/// buffer keeps its size.
History extend(Value past, const Extent& length, Value recent, bool isSharedBuffer) {
  if (!past) return {.all = recent, .present = recent};
  past = widen(past);
  if (!isSharedBuffer) {
    const Value all = concat({past, recent}, 2);
    return {.all = all, .present = all};
  }
  const Extent end = length + recent.extent(2);
  const std::string failure = "past_sequence_length is out of range for its buffer";
  if (!requireAtLeast(length, 0, failure) || !requireAtLeast(past.extent(2), end, failure)) invalid(failure);
  const Value all = concat({slice(past, 2, 0, length), recent}, 2);
  return {.all = all, .present = concat({all, slice(past, 2, end, past.extent(2) - end)}, 2)};
}

/// Which keys each query may see, from any of the forms that a mask has. Broadcasts to `scores`.
Value visibleKeys(Value mask, Value scores, const Extent& pastLength) {
  const Extent batch = scores.extent(0);
  if (mask.rank() == 2) return unsqueeze(unsqueeze(mask, 1), 1) > 0;
  if (mask.rank() == 3) return unsqueeze(mask, 1) > 0;
  if (mask.rank() == 4)
    return slice(slice(mask, 2, pastLength, scores.extent(2)), 3, 0, scores.extent(3)) > 0;
  // A list starts with where each row's keys end. One of twice the batch goes on with where they begin.
  const Extent count = mask.count();
  const bool hasStarts = !(count - batch).dependsOnData() && decideEqual(count, 2 * batch);
  const bool hasOffsets = !(count - batch).dependsOnData() && decideEqual(count, 3 * batch + 2);
  if (mask.rank() != 1 || !(hasStarts || hasOffsets || requireEqual(count, batch)))
    invalid(std::format("the mask {} does not fit the scores {}", mask.describe(), scores.describe()));
  const auto bound = [&](const Extent& first) {
    return placeAt(cast(slice(mask, 0, first, batch), DataType::I64), 0, 4);
  };
  const Value key = positionsAlong(mask.graph(), scores.extent(3), 3, 4);
  return hasStarts ? (key < bound(0)) & (key >= bound(batch)) : key < bound(0);
}

/// The first three are [batch, heads, sequence, depth]. The mask and the bias may be absent.
struct Operands {
  Value queries;
  Value keys;
  Value values;
  Value mask;
  Value bias;
  Extent pastLength;
};

/// The result as [batch, sequence, heads * depth], and the scores before their softmax.
std::pair<Value, Value> attend(const Node& node, const Operands& in) {
  const double stated = node.attr("scale", 0.0);
  const double scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<double>(in.queries.dim(3)));
  Value scores = matmul(in.queries, transpose(in.keys, {0, 1, 3, 2})) * scale;
  Graph& graph = node.graph();
  if (in.bias) scores = scores + broadcast(cast(in.bias, scores.type()), scores.extents());
  if (in.mask) {
    const Value penalty = where(visibleKeys(in.mask, scores, in.pastLength),
                                graph.splat(scores.type(), {}, 0), node.attr("mask_filter_value", -10000.0));
    scores = scores + broadcast(penalty, scores.extents());
  }
  if (node.flag("unidirectional")) {
    // A single query sees every key.
    const Extent reach = in.pastLength + scores.extent(3) * areEqual(scores.extent(2), 1);
    const Value query = positionsAlong(graph, scores.extent(2), 2, 4) + reach;
    scores = where(positionsAlong(graph, scores.extent(3), 3, 4) <= query, scores,
                   std::numeric_limits<float>::lowest());
  }
  const Value y = matmul(node.call("Softmax", {scores}), in.values);
  return {reshape(transpose(y, {0, 2, 1, 3}), {y.extent(0), y.extent(2), y.dim(1) * y.dim(3)}), scores};
}

/// GPT-NeoX's rotation of queries or keys by their positions, which start at `first`.
Value rotated(const Node& node, Value x, const Extent& first) {
  const int64_t stated = node.attr("rotary_embedding_dim", 0);
  const int64_t width = stated != 0 ? stated : x.dim(3);
  Graph& graph = node.graph();
  const Value rates =
      exp(graph.iota(x.type(), {width / 2}, 0) * (-2 * std::log(10000.0) / static_cast<double>(width)));
  const Value angles = broadcast((graph.iota(x.type(), {x.extent(2), 1}, 0) + first) * rates,
                                 {x.extent(0), x.extent(2), width / 2});
  return node.call("RotaryEmbedding", {x, cos(angles), sin(angles)}, {{"rotary_embedding_dim", width}});
}

/// Attention on the `projected` input, whose last axis holds the queries, the keys and the values. `past`
/// holds keys and values, and `length` says how much of it is used if it is a shared buffer.
Values attendToSelf(const Node& node, Value projected, Operands in, Value past, size_t length,
                    DataType type) {
  const Shape widths = node.attr("qkv_hidden_sizes", Shape(3, projected.dim(2) / 3));
  const auto isSane = [&](int64_t width) { return width > 0 && width <= projected.dim(2); };
  if (widths.size() != 3 || !llvm::all_of(widths, isSane) ||
      widths[0] + widths[1] + widths[2] != projected.dim(2))
    invalid(std::format("its weights give {}, which is not {}", projected.describe(), describe(widths)));
  const bool isSharedBuffer = past && node.flag("past_present_share_buffer");
  if (past) in.pastLength = isSharedBuffer ? node.extent(length) : past.extent(3);
  in.queries = splitHeads(node, slice(projected, 2, 0, widths[0]));
  Value recentKeys = splitHeads(node, slice(projected, 2, widths[0], widths[1]));
  if (node.flag("do_rotary")) {
    in.queries = rotated(node, in.queries, in.pastLength);
    recentKeys = rotated(node, recentKeys, in.pastLength);
  }
  const History keys = extend(past ? select(past, 0, 0) : past, in.pastLength, recentKeys, isSharedBuffer);
  const History values =
      extend(past ? select(past, 0, 1) : past, in.pastLength,
             splitHeads(node, slice(projected, 2, widths[0] + widths[1], widths[2])), isSharedBuffer);
  in.keys = keys.all;
  in.values = values.all;
  const Value y = cast(attend(node, in).first, type);
  if (!node.wants(1)) return {y};
  return {y, cast(concat({unsqueeze(keys.present, 0), unsqueeze(values.present, 0)}, 0), type)};
}

Values attention(const Node& node) {
  Value projected = matmul(widen(node.input(0, 3)), widen(node.input(1, 2)));
  if (node.has(2)) projected = projected + broadcast(widen(node.input(2)), projected.extents());
  return attendToSelf(node, projected, {.mask = node.optional(3), .bias = node.optional(5)},
                      node.has(4) ? node.input(4, 5) : Value(), 6, node.input(0).type());
}

Values qAttention(const Node& node) {
  if (node.flag("past_present_share_buffer")) unsupported("past_present_share_buffer is not supported");
  const Value sums =
      node.call("MatMulInteger", {node.input(0, 3), node.input(1, 2), node.optional(6), node.optional(7)});
  const Value scale = broadcast(widen(node.input(3)) * widen(node.input(4)), sums.extents());
  const Value projected = cast(sums, scale.type()) * scale + broadcast(widen(node.input(2)), sums.extents());
  return attendToSelf(node, projected, {.mask = node.optional(5)}, node.has(8) ? node.input(8, 5) : Value(),
                      0, node.input(2).type());
}

enum Input : uint8_t { Query, Key, Val, Bias, Mask, ScoreBias, PastKey, PastValue, PastLength, Indirection };

/// The queries, keys and values of a MultiHeadAttention, unpacked, with their biases and split into heads.
Values projectionsOf(const Node& node) {
  // A packed input is [batch, sequence, heads, parts, depth].
  const auto part = [&](Input packed, int64_t index) {
    const Value x = select(node.input(packed), 3, index);
    return reshape(x, {x.extent(0), x.extent(1), x.dim(2) * x.dim(3)});
  };
  Values all;
  if (node.input(Query).rank() == 5) {
    all = {part(Query, 0), part(Query, 1), part(Query, 2)};
  } else if (node.input(Key).rank() == 5) {
    all = {node.input(Query, 3), part(Key, 0), part(Key, 1)};
  } else {
    all = {node.input(Query, 3), node.input(Key), node.input(Val, node.input(Key).rank())};
  }
  int64_t first = 0;
  for (Value& x : all) {
    x = widen(x);
    // Keys and values that are in heads already come from a cache, and have their biases.
    if (x.rank() == 4) continue;
    if (node.has(Bias)) x = x + slice(widen(node.input(Bias, 1)), 0, first, x.dim(-1));
    first += x.dim(-1);
    x = splitHeads(node, x);
  }
  return all;
}

Values multiHeadAttention(const Node& node) {
  if (node.has(Indirection))
    unsupported("cache_indirection belongs to ONNX Runtime's beam search, and is not supported");
  if (node.has(PastKey) != node.has(PastValue)) invalid("it has only one of past_key and past_value");
  const Values projections = projectionsOf(node);
  Extent pastLength;
  if (node.has(PastKey))
    pastLength = node.has(PastLength) ? node.extent(PastLength) : node.input(PastKey, 4).extent(2);
  const History keys = extend(node.optional(PastKey), pastLength, projections[1], node.has(PastLength));
  const History values = extend(node.optional(PastValue), pastLength, projections[2], node.has(PastLength));
  const auto [y, scores] = attend(node, {projections[0], keys.all, values.all, node.optional(Mask),
                                         node.optional(ScoreBias), pastLength});
  Values results{y, keys.present, values.present, scores};
  for (Value& result : results) result = cast(result, node.input(Query).type());
  return results;
}

}  // namespace

void addAttention(Registry& registry) {
  const std::string shared = "mask_filter_value num_heads scale unidirectional";
  registry.add("Attention", attention)
      .takes(7, shared + " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim");
  registry.add("QAttention", qAttention).takes(9, shared + " do_rotary past_present_share_buffer");
  registry.add("MultiHeadAttention", multiHeadAttention).takes(10, shared);
}

}  // namespace warpweld::importer::microsoft
