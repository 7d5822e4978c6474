// Weights of a few bits, packed into bytes, with a scale for each block.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

int64_t bitsOf(const Node& node) {
  const int64_t bits = node.attr("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported(std::format("bits is {}, which is none of 2, 4, 8", bits));
  return bits;
}

int64_t positive(const Node& node, std::string_view name) {
  const auto value = node.attr<int64_t>(name);
  if (value <= 0 || value > INT32_MAX) invalid(std::format("{} is {}", name, value));
  return value;
}

/// The elements of a constant, and nothing for a tensor that only a run knows.
std::optional<Tensor> storedElements(Value x) {
  const std::optional<Tensor> known = x.graph().isConstant(x) ? x.graph().evaluate(x) : std::nullopt;
  return known ? std::optional(known->dense()) : std::nullopt;
}

/// Splits each byte into fields of `bits` bits, the lowest first, which makes the last axis longer.
Value unpacked(Value bytes, int64_t bits) {
  if (bytes.type() != DataType::U8) invalid(bytes.describe() + " must be uint8");
  if (bits == 8) return bytes;
  Graph& graph = bytes.graph();
  Extents shape = bytes.extents();
  shape.at(bytes.axis(-1)) *= 8 / bits;
  if (const std::optional<Tensor> stored = storedElements(bytes)) {
    constexpr int64_t uint4 = 21;
    constexpr int64_t uint2 = 25;
    return narrowConstant(graph, {narrowTypeFromOnnx(bits == 4 ? uint4 : uint2), shape.fixed(), *stored})
        .codes();
  }
  const Value shifts = graph.iota(DataType::U8, {8 / bits}, 0) * bits;
  return reshape(shiftRight(unsqueeze(bytes, -1), shifts) & ((1 << bits) - 1), shape);
}

/// Turns parameters that are [columns, `stride`] into the first `blocks` of them as [blocks, columns]. A
/// constant is stored that way, so that a kernel reads the parameters of neighbouring columns together.
Value byBlock(Value parameters, int64_t columns, int64_t blocks, int64_t stride) {
  if (parameters.size() != columns * stride) {
    invalid(std::format("{} does not fit {} columns of {} blocks", parameters.describe(), columns, blocks));
  }
  if (const std::optional<Tensor> stored = storedElements(parameters))
    return parameters.graph().constant(stored->strided({blocks, columns}, {1, stride}).dense());
  return transpose(slice(reshape(parameters, {columns, stride}), 1, 0, blocks), {1, 0});
}

/// The first input times f32 `weights`, in the first input's type.
Value timesWeights(const Node& node, Value weights, Value bias = {}) {
  const Value y = matmul(widen(node.input(0)), weights);
  return cast(bias ? y + broadcast(widen(bias), y.extents()) : y, node.input(0).type());
}

/// `accuracy_level` only allows less accurate arithmetic, which is not used.
Value matMulNBits(const Node& node) {
  enum Input : uint8_t { A, B, Scales, ZeroPoints, Groups, Bias };
  if (node.flag("weight_prepacked"))
    unsupported(
        "weight_prepacked is set, so its weights are laid out for one GPU: quantise it without prepacking");
  const int64_t depth = positive(node, "K");
  const int64_t columns = positive(node, "N");
  const int64_t blockSize = positive(node, "block_size");
  const int64_t bits = bitsOf(node);
  const int64_t blocks = ceilDiv(depth, blockSize);
  Graph& graph = node.graph();
  if (node.input(B).isEmpty()) {
    // Empty weights stand for a projection that is left out.
    Extents shape = node.input(A).extents();
    shape.at(node.input(A).axis(-1)) = columns;
    return node.has(Bias) ? broadcast(node.input(Bias), shape) : graph.splat(node.input(A).type(), shape, 0);
  }
  Value levels = transpose(reshape(unpacked(node.input(B), bits), {columns, blocks, blockSize}), {1, 2, 0});
  Value scales = widen(byBlock(node.input(Scales), columns, blocks, blocks));
  Value zeros = graph.splat(DataType::U8, {blocks, columns}, 1 << (bits - 1));
  if (node.has(ZeroPoints) && isFloat(node.input(ZeroPoints).type())) {
    zeros = widen(byBlock(node.input(ZeroPoints), columns, blocks, blocks));
  } else if (node.has(ZeroPoints)) {
    zeros = byBlock(unpacked(node.input(ZeroPoints), bits), columns, blocks,
                    ceilDiv(blocks * bits, 8) * 8 / bits);
  }
  const auto rowsOf = [&](Value x) { return slice(reshape(x, {blocks * blockSize, columns}), 0, 0, depth); };
  // With g_idx, each row names the block whose parameters it has.
  const auto spread = [&](Value parameters) {
    return node.has(Groups) ? take(parameters, 0, slice(node.input(Groups, 1), 0, 0, depth))
                            : unsqueeze(parameters, 1);
  };
  if (node.has(Groups)) levels = rowsOf(levels);
  scales = spread(scales);
  zeros = spread(zeros);
  const Value weights = isFloat(zeros.type()) ? (cast(levels, zeros.type()) - zeros) * scales
                                              : dequantize(levels, scales, zeros);
  return timesWeights(node, node.has(Groups) ? weights : rowsOf(weights), node.optional(Bias));
}

/// Each code of 4 bits picks one of 16 numbers, which the largest magnitude of its block scales.
Value matMulBnb4(const Node& node) {
  // FP4 has a sign bit and these magnitudes, over 12. NF4's numbers are quantiles of the normal distribution.
  constexpr std::array fp4 = {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0};
  std::array table = {-1.0,
                      -0.6961928009986877,
                      -0.5250730514526367,
                      -0.39491748809814453,
                      -0.28444138169288635,
                      -0.18477343022823334,
                      -0.09105003625154495,
                      0.0,
                      0.07958029955625534,
                      0.16093020141124725,
                      0.24611230194568634,
                      0.33791524171829224,
                      0.44070982933044434,
                      0.5626170039176941,
                      0.7229568362236023,
                      1.0};
  const auto kind = node.attr<int64_t>("quant_type");
  if (kind != 0 && kind != 1) invalid(std::format("quant_type is {}, but must be 0 or 1", kind));
  for (size_t code = 0; kind == 0 && code < table.size(); ++code)
    table.at(code) = fp4.at(code % 8) / (code < 8 ? 12 : -12);
  const int64_t depth = positive(node, "K");
  const int64_t columns = positive(node, "N");
  Graph& graph = node.graph();
  const Value position = graph.iota(DataType::I64, {columns * depth}, 0);
  // The first of two codes lies in the high bits of their byte.
  const Value byte = cast(gather(node.input(1, 1), {position / 2}), DataType::I32);
  const Value code = where(equal(position % 2, 0), shiftRight(byte, 4), byte) & 15;
  const Value weights =
      reshape(gather(graph.constant(DataType::F32, {16}, table), {code}) *
                  gather(widen(node.input(2, 1)), {position / positive(node, "block_size")}),
              {columns, depth});
  return timesWeights(node, node.flag("transB", true) ? transpose(weights, {1, 0}) : weights);
}

/// Gathers the levels and their parameters, and dequantises only those. An index out of range gives zeros.
Value gatherBlockQuantized(const Node& node) {
  Graph& graph = node.graph();
  const bool isPacked = node.item(0).narrowType() == nullptr;
  const int64_t bits = isPacked ? bitsOf(node) : 0;
  const Value data = isPacked ? unpacked(node.input(0), bits) : node.item(0).codes();
  const Value scales = node.input(2, data.rank());
  const int64_t gathered = data.axis(node.attr("gather_axis", 0));
  const int64_t blocked = data.axis(node.attr("quantize_axis", 1));
  const int64_t statedSize = node.attr("block_size", 128);
  if (statedSize < 0) invalid(std::format("block_size is {}", statedSize));
  const int64_t blockSize = statedSize == 0 ? std::max<int64_t>(data.dim(blocked), 1) : statedSize;

  const Value given = cast(node.input(1), DataType::I64);
  const Value fromStart = where(given < 0, given + data.extent(gathered), given);
  const Value index = clip(fromStart, 0, data.extent(gathered) - 1);
  const int64_t rank = data.rank() + index.rank() - 1;
  Values places;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    places.push_back(axis == gathered
                         ? placeAt(index, axis, rank)
                         : positionsAlong(graph, data.extent(axis),
                                          axis < gathered ? axis : axis + index.rank() - 1, rank));
  }
  const Item levels = Item::narrow(gather(data, places), node.item(0).narrowType());
  places[blocked] = places[blocked] / blockSize;
  Extents blocks = data.extents();
  blocks[blocked] = ceilDiv(blocks[blocked], blockSize);
  const Value scale = widen(gather(broadcast(scales, blocks), places));
  Operand zero = isPacked ? 1 << (bits - 1) : 0;
  if (node.has(3))
    zero = gather(isPacked ? unpacked(node.input(3, data.rank()), bits) : node.item(3).codes(), places);
  const Value numbers = numbersOf(levels);
  const Value y = isFloat(numbers.type()) ? numbers * scale : dequantize(numbers, scale, zero);
  return cast(where(placeAt(equal(index, fromStart), gathered, rank), y, 0), scales.type());
}

}  // namespace

void addBlockQuantized(Registry& registry) {
  registry.add("MatMulNBits", matMulNBits).takes(6, "K N accuracy_level bits block_size weight_prepacked");
  registry.add("MatMulBnb4", matMulBnb4).takes(3, "K N block_size quant_type training_mode transB");
  registry.add("GatherBlockQuantized", gatherBlockQuantized)
      .takes(4, "bits block_size gather_axis quantize_axis");
}

}  // namespace warpweld::importer::microsoft
