// Layers that hand a state from one call to the next: LinearAttention and CausalConvWithState.

#include <cmath>
#include <format>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// The state is the last samples, which the next call's first windows reach back to.
Values causalConvWithState(const Node& node) {
  const Value x = widen(node.input(0, 3));
  const Value filter = widen(node.input(1, 3));
  const int64_t dilation = node.attr("dilation", 1);
  if (dilation < 1 || dilation > maxWindowExtent) invalid(std::format("dilation is {}", dilation));
  const int64_t reach = (filter.dim(2) - 1) * dilation;
  const Extents stateShape = {x.extent(0), x.extent(1), reach};
  const Value past =
      node.has(3) ? conform(widen(node.input(3)), stateShape) : node.graph().splat(x.type(), stateShape, 0);
  const Value all = concat({past, x}, 2);
  // One more zero gives a window even to an input with no samples.
  const Value padded =
      isAtLeast(x.extent(2), 1) ? all : pad(all, {0, 0, 0}, {0, 0, 1}, ww::PadMode::Constant, 0);
  const Value windows = node.call("Conv", {padded, filter, node.has(2) ? widen(node.input(2)) : Value()},
                                  {{"group", filter.dim(0)}, {"dilations", Shape{dilation}}});
  Value y = slice(windows, 2, 0, x.extent(2));
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) y = y * sigmoid(y);
  return {cast(y, node.input(0).type()), cast(slice(all, 2, x.extent(2), reach), node.input(0).type())};
}

/// The input `index`, which is [batch, time, heads * depth], as [batch, time, heads * repeats, depth].
Value inHeads(const Node& node, size_t index, int64_t heads, int64_t repeats = 1) {
  const Value x = cast(node.input(index, 3), DataType::F32);
  if (x.dim(2) % heads != 0) invalid(std::format("{} does not have {} heads", x.describe(), heads));
  const int64_t depth = x.dim(2) / heads;
  const Value copies = broadcast(reshape(x, {x.extent(0), x.extent(1), heads, 1, depth}),
                                 {x.extent(0), x.extent(1), heads, repeats, depth});
  return reshape(copies, {x.extent(0), x.extent(1), heads * repeats, depth});
}

/// Each head's state is a matrix from keys to values. A token lets it decay, writes its own value, and reads
/// it.
Values linearAttention(const Node& node) {
  enum Input : uint8_t { Query, Key, Val, Past, Decay, Beta };
  const auto [decays, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"linear", {false, false}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}}});
  if (decays != node.has(Decay) || corrects != node.has(Beta))
    invalid("its decay and beta do not fit its update_rule");
  const auto queryHeads = node.attr<int64_t>("q_num_heads");
  const auto keyHeads = node.attr<int64_t>("kv_num_heads");
  const int64_t stated = node.attr("v_num_heads", 0);
  const int64_t heads = stated != 0 ? stated : keyHeads;
  if (std::min({queryHeads, keyHeads, heads}) < 1 || heads > maxWindowExtent || queryHeads % keyHeads != 0 ||
      heads % keyHeads != 0 || (stated != 0 && queryHeads != keyHeads))
    invalid("its numbers of heads do not fit each other");
  const Value queries = inHeads(node, Query, queryHeads, heads / keyHeads);
  const Value keys = inHeads(node, Key, keyHeads, heads / keyHeads);
  const Value values = inHeads(node, Val, heads);
  const Extent batch = queries.extent(0);
  const Extent steps = queries.extent(1);
  const Extents stateShape = {batch, heads, keys.dim(3), values.dim(3)};
  const Value factors = decays ? exp(inHeads(node, Decay, heads)) : Value();
  const Value rates = corrects ? unsqueeze(cast(node.input(Beta, 3), DataType::F32), 3) : Value();
  const Value initial = node.has(Past) ? conform(cast(node.input(Past), DataType::F32), stateShape)
                                       : node.graph().splat(DataType::F32, stateShape, 0);
  const double given = node.attr("scale", 0.0);
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(keys.dim(3)));
  for (const Value input : {keys, values, factors, rates}) {
    if (input && !(requireEqual(input.extent(0), batch) && requireEqual(input.extent(1), steps)))
      invalid("its inputs differ in their batch or length");
  }
  const int64_t width = queries.dim(2) * values.dim(3);
  const Values results =
      tensorsOf(iterate(node.graph(), steps, {initial}, [&](const Extent& time, const Items& carried) {
        Value state = carried.front().tensor();
        const Value key = unsqueeze(rowAt(keys, 1, time), 3);
        Value value = unsqueeze(rowAt(values, 1, time), 2);
        if (factors) state = state * unsqueeze(rowAt(factors, 1, time), 3);
        if (rates) value = unsqueeze(rowAt(rates, 1, time), 3) * (value - sum(state * key, {2}));
        state = conform(state + key * value, stateShape);
        const Value query =
            reshape(rowAt(queries, 1, time), {batch, heads, queries.dim(2) / heads, queries.dim(3)});
        Turn turn{.carried = {state}, .pieces = {reshape(matmul(query, state) * scale, {1, batch, width})}};
        if (node.wants(2)) turn.pieces.push_back(unsqueeze(state, 0));
        return turn;
      }));
  const DataType stateType = node.input(node.has(Past) ? Past : Query).type();
  Values outputs{cast(transpose(results.at(1), {1, 0, 2}), node.input(Query).type()),
                 cast(results[0], stateType)};
  if (node.wants(2)) outputs.push_back(cast(transpose(results.at(2), {1, 0, 2, 3, 4}), stateType));
  return outputs;
}

}  // namespace

void addStateful(Registry& registry) {
  registry.add("CausalConvWithState", causalConvWithState);
  registry.add("LinearAttention", linearAttention)
      .takes(6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads");
}

}  // namespace warpweld::importer
