// Attention, from its definition in ONNX 1.24. That release corrected the operator without a new opset, so
// the function body in the ONNX library that we link is not used.

#include <cmath>
#include <format>

#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

enum Input : uint8_t { Q, K, V, Mask, PastKey, PastValue, ValidKeyCounts };

/// The input `index` as [batch, heads, sequence, depth]. In an input of rank 3, the heads lie side by side
/// along the last axis, and the attribute `headCount` says how many there are.
Value splitHeads(const Node& node, Input index, std::string_view headCount) {
  if (node.input(Q).rank() != 3) {
    const Value x = node.input(index, 4);
    if (const int64_t heads = node.attr(headCount, x.dim(1)); heads != x.dim(1))
      invalid(std::format("{} is {}, which does not fit {}", headCount, heads, x.describe()));
    return x;
  }
  const Value x = node.input(index, 3);
  const auto heads = node.attr<int64_t>(headCount);
  if (heads <= 0 || x.dim(2) % heads != 0)
    invalid(std::format("{} is {}, which does not fit {}", headCount, heads, x.describe()));
  return transpose(reshape(x, {x.extent(0), x.extent(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

/// The type of the scores and their softmax: f32 at least, whatever `softmax_precision` allows.
DataType scoreType(const Node& node) {
  const DataType type = node.input(Q).type();
  const DataType asked = dataTypeFromOnnx(node.attr("softmax_precision", onnxCodeOf(type)));
  if (!isFloat(asked)) invalid(std::format("softmax_precision is {}, which is no float type", nameOf(asked)));
  return type == DataType::F64 || asked == DataType::F64 ? DataType::F64 : DataType::F32;
}

/// The matmul of grouped-query attention: [batch, heads, rows, n] by [batch, sharedHeads, n, columns]. The
/// heads of `a` that share a head of `b` have their rows stacked, so that `b` is not repeated.
Value groupedMatmul(Value a, Value b) {
  const Extent stackedRows = a.dim(1) / b.dim(1) * a.extent(2);
  const Value product = matmul(reshape(a, {a.extent(0), b.dim(1), stackedRows, a.extent(3)}), b);
  return reshape(product, {a.extent(0), a.dim(1), a.extent(2), b.extent(3)});
}

/// `scores` with `attn_mask` applied. A key that it leaves out scores -inf, even if the key holds NaN.
Value applyMask(const Node& node, Value scores) {
  Value mask = node.input(Mask);
  if (mask.type() != DataType::Bool) mask = cast(mask, scores.type());
  // From opset 24 on, a mask that is shorter than the keys leaves the rest out, even if its length is 1.
  const auto isShort = [&] {
    const Extent missing = scores.extent(3) - mask.extent(-1);
    if (missing.dependsOnData()) return node.opset() >= 24 && !isAtLeast(0, missing);
    return decideAtLeast(missing, 1) && (node.opset() >= 24 || !decideEqual(mask.extent(-1), 1));
  };
  if (mask.rank() > 0 && isShort()) {
    Extents added(mask.rank());
    added.back() = scores.extent(3) - mask.extent(-1);
    requireAtLeast(added.back(), 0, "its mask is longer than its keys");
    mask = pad(mask, Shape(mask.rank()), added, ww::PadMode::Constant, isFloat(mask.type()) ? -infinity : 0);
  }
  mask = broadcast(mask, scores.extents());
  if (mask.type() == DataType::Bool) return where(mask, scores, -infinity);
  return where(equal(mask, -infinity), -infinity, scores + mask);
}

/// `scores` with -inf outside each query's sliding window. `is_causal` makes the window end at the query.
/// `firstQuery` is the position of query 0 among the keys.
Value applyWindow(const Node& node, Value scores, Operand firstQuery) {
  const auto reach = [&](std::string_view name) {
    const int64_t size = node.attr(name, -1);
    if (size < -1) invalid(std::format("{} is {}, but must be -1 or more", name, size));
    return size;
  };
  const int64_t left = reach("left_window_size");
  const int64_t statedRight = reach("right_window_size");
  const int64_t right = node.flag("is_causal") ? 0 : statedRight;
  if (left < 0 && right < 0) return scores;
  const Value query = positionsAlong(node.graph(), scores.extent(2), 2, 4) + firstQuery;
  const Value key = positionsAlong(node.graph(), scores.extent(3), 3, 4);
  if (left >= 0) scores = where(query - key <= left, scores, -infinity);
  if (right >= 0) scores = where(key - query <= right, scores, -infinity);
  return scores;
}

/// The softmax along the keys. A row that is -inf throughout gives zeros.
Value softmaxOrZeros(Value scores) {
  const Value largest = reduce(scores, ww::Combiner::Max, {3});
  const Value e = exp(scores - where(equal(largest, -infinity), 0, largest));
  const Value total = sum(e, {3});
  return e * where(equal(total, 0), 0, 1 / total);
}

Values attention(const Node& node) {
  const Value q = splitHeads(node, Q, "q_num_heads");
  Value k = splitHeads(node, K, "kv_num_heads");
  Value v = splitHeads(node, V, "kv_num_heads");
  if (node.has(PastKey) != node.has(PastValue)) invalid("it has only one of past_key and past_value");
  if (node.has(PastKey) && node.has(ValidKeyCounts)) invalid("it has both past_key and nonpad_kv_seqlen");
  Operand firstQuery = 0;
  if (node.has(PastKey)) {
    firstQuery = node.input(PastKey, 4).extent(2);
    k = concat({node.input(PastKey, 4), k}, 2);
    v = concat({node.input(PastValue, 4), v}, 2);
  }
  const bool typesFit = isFloat(q.type()) && k.type() == q.type() && isFloat(v.type());
  const bool keysFit = requireEqual(k.extent(0), q.extent(0)) && k.dim(1) > 0 && q.dim(1) % k.dim(1) == 0 &&
                       k.dim(3) == q.dim(3);
  const bool valuesFit = std::ranges::equal(v.extents().slice(0, 3), k.extents().slice(0, 3), requireEqual);
  if (!typesFit || !keysFit || !valuesFit) {
    invalid(std::format("the queries {}, the keys {} and the values {} do not fit each other", q.describe(),
                        k.describe(), v.describe()));
  }
  // Later keys are padding.
  Value keyCount;
  if (node.has(ValidKeyCounts)) {
    const Value counts = node.input(ValidKeyCounts, 1);
    if (counts.type() != DataType::I64 || !requireEqual(counts.count(), q.extent(0)))
      invalid(std::format("nonpad_kv_seqlen is {}, but must be int64[{}]", counts.describe(),
                          q.extent(0).actual()));
    firstQuery = placeAt(counts, 0, 4) - q.extent(2);
    keyCount = placeAt(counts, 0, 4);
  }

  const DataType type = scoreType(node);
  const double scale = node.attr("scale", 1 / std::sqrt(static_cast<double>(q.dim(3))));
  const Value scores = groupedMatmul(cast(q, type), transpose(cast(k, type), {0, 1, 3, 2})) * scale;
  const double cap = node.attr("softcap", 0.0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  Value masked = applyWindow(node, node.has(Mask) ? applyMask(node, capped) : capped, firstQuery);
  Value validValues = v;
  if (keyCount) {
    masked = where(positionsAlong(node.graph(), k.extent(2), 3, 4) < keyCount, masked, -infinity);
    // The unused end of a cache may hold NaN, which a weight of 0 would not remove.
    validValues = where(positionsAlong(node.graph(), k.extent(2), 2, 4) < keyCount, v, 0);
  }
  const Value weights = softmaxOrZeros(masked);
  Value y = cast(groupedMatmul(weights, cast(validValues, type)), q.type());
  if (node.input(Q).rank() == 3)
    y = reshape(transpose(y, {0, 2, 1, 3}), {y.extent(0), y.extent(2), y.dim(1) * y.dim(3)});

  const std::array stages = {scores, capped, masked, weights};
  const int64_t stage = node.attr("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    invalid(std::format("qk_matmul_output_mode is {}, but must be from 0 to 3", stage));
  return {y, k, v, cast(stages.at(stage), q.type())};
}

}  // namespace

void addAttention(Registry& registry) {
  registry.add("Attention", attention);
  registry.addFunctionBody("RotaryEmbedding");
}

}  // namespace warpweld::importer
