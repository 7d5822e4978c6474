// Normalisations that are joined with the sums before them.

#include <format>

#include "compiler/onnx/operators/microsoft/layouts.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

Attributes epsilonOf(const Node& node) { return {{"epsilon", node.attr("epsilon", 1e-12)}}; }

/// The input, plus the skip connection, plus the input `bias` if there is one.
Value skipSum(const Node& node, size_t bias) {
  const Value x = widen(node.input(0));
  const Value total = x + broadcast(widen(node.input(1)), x.extents());
  return node.has(bias) ? total + broadcast(widen(node.input(bias)), x.extents()) : total;
}

Values skipLayerNormalization(const Node& node) {
  const Value total = skipSum(node, 4);
  const Values all = tensorsOf(
      node.callAll("LayerNormalization", {total, node.input(2), node.optional(3)}, epsilonOf(node)));
  return {cast(all[0], node.input(0).type()), all[1], all[2], cast(total, node.input(0).type())};
}

/// It subtracts no mean, and gives 0 for that output.
Values skipSimplifiedLayerNormalization(const Node& node) {
  const Value total = skipSum(node, 3);
  const Values all =
      tensorsOf(node.callAll("SimplifiedLayerNormalization", {total, node.input(2)}, epsilonOf(node)));
  return {cast(all[0], node.input(0).type()), node.graph().splat(all[1].type(), all[1].extents(), 0), all[1],
          cast(total, node.input(0).type())};
}

enum EmbeddingInput : uint8_t { WordIds, SegmentIds, Words, Positions, Segments, Gamma, Beta, Mask };

/// Looks up and adds the three embeddings, and normalises the sum. `real` turns what was read from an input
/// into f32. The second result is the number of tokens that the mask keeps in each row.
Values embed(const Node& node, Value positionIds, const std::function<Value(EmbeddingInput, Value)>& real) {
  const Value ids = node.input(WordIds, 2);
  const auto lookUp = [&](EmbeddingInput table, Value at) {
    return real(table, node.call("Gather", {node.input(table, 2), at}));
  };
  Value total = lookUp(Words, ids);
  if (!positionIds && !requireAtLeast(node.input(Positions, 2).extent(0), ids.extent(1)))
    invalid(std::format("{} has more tokens than {} has positions", ids.describe(),
                        node.input(Positions).describe()));
  const Value placed = positionIds ? lookUp(Positions, positionIds)
                                   : real(Positions, slice(node.input(Positions), 0, 0, ids.extent(1)));
  total = total + broadcast(placed, total.extents());
  if (node.has(SegmentIds))
    total = total + broadcast(lookUp(Segments, node.input(SegmentIds, 2)), total.extents());
  const Value y =
      node.call("LayerNormalization", {total, real(Gamma, node.input(Gamma)), real(Beta, node.input(Beta))},
                epsilonOf(node));
  const Value lengths = node.has(Mask)
                            ? squeeze(sum(cast(equal(node.input(Mask, 2), 1), DataType::I32), {1}), 1)
                            : node.graph().splat(DataType::I32, {ids.extent(0)}, 0);
  return {y, lengths, total};
}

/// `mask_index_type` only says whether the second output is used.
Values embedLayerNormalization(const Node& node) {
  const Values all = embed(node, node.optional(8), [](EmbeddingInput, Value x) { return widen(x); });
  return {cast(all[0], node.input(Words).type()), all[1], cast(all[2], node.input(Words).type())};
}

/// The five scales follow the mask, and the five zero points follow those.
Values qEmbedLayerNormalization(const Node& node) {
  return embed(node, {}, [&](EmbeddingInput input, Value x) {
    return dequantize(x, reshape(node.input(input + 6), {}), reshape(node.input(input + 11), {}));
  });
}

Value groupNorm(const Node& node, Value x) {
  const Value y = inLayout(node.flag("channels_last", true), x, [&](Value planes) {
    return node.call("GroupNormalization", {planes, node.input(1), node.input(2)},
                     {{"num_groups", node.attr<int64_t>("groups")}, {"epsilon", node.attr("epsilon", 1e-5)}});
  });
  const auto activation = node.attr<int64_t>("activation");
  if (activation != 0 && activation != 1)
    invalid(std::format("activation is {}, but must be 0 or 1", activation));
  return activation == 1 ? y * sigmoid(y) : y;
}

Values skipGroupNorm(const Node& node) {
  const Value x = widen(node.input(0, 4));
  const int64_t channels = node.flag("channels_last", true) ? 3 : 1;
  Value skip = widen(node.input(3));
  if (skip.rank() == 2) skip = channels == 3 ? unsqueeze(unsqueeze(skip, 1), 1) : placeAt(skip, 0, 4);
  Value total = x + broadcast(skip, x.extents());
  if (node.has(4)) total = total + broadcast(placeAt(widen(node.input(4, 1)), channels, 4), x.extents());
  return {cast(groupNorm(node, total), node.input(0).type()), cast(total, node.input(0).type())};
}

}  // namespace

void addNormalizations(Registry& registry) {
  registry.add("SkipLayerNormalization", skipLayerNormalization).takes(5, "epsilon");
  registry.add("SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization).takes(4, "epsilon");
  registry.add("EmbedLayerNormalization", embedLayerNormalization).takes(9, "epsilon mask_index_type");
  registry.add("QEmbedLayerNormalization", qEmbedLayerNormalization).takes(18, "epsilon");
  registry.addFormula("GroupNorm", groupNorm).takes(3, "activation channels_last epsilon groups");
  registry.add("SkipGroupNorm", skipGroupNorm).takes(5, "activation channels_last epsilon groups");
}

}  // namespace warpweld::importer::microsoft
