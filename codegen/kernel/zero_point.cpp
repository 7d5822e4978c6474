#include "codegen/kernel/zero_point.hpp"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::kernel {
namespace {

/// The sums of the weights for each element of the result: `table` holds those that differ, at `index`.
struct WeightSums {
  std::vector<uint32_t> table;
  Expr index;
};

WeightSums sumsOfMatmul(const Contraction& matmul, Tensor weights) {
  // A batch axis along which the weights repeat needs one entry.
  Shape shape = weights.shape();
  std::vector<Expr> index = matmul.variables;
  const size_t depthAxis = shape.size() - 2;
  Context& context = matmul.accumulator.context();
  for (size_t axis = 0; axis < depthAxis; ++axis) {
    if (weights.strides()[axis] != 0 && shape[axis] != 1) continue;
    shape[axis] = 1;
    index[axis] = context.index(0);
  }
  weights = weights.strided(shape, weights.strides()).dense();
  const int64_t depth = std::exchange(shape[depthAxis], 1);
  const int64_t columns = shape.back();
  index[depthAxis] = context.index(0);
  std::vector<uint32_t> table(elementCount(shape));
  const auto* weight = weights.data<int8_t>();
  for (int64_t row = 0; row < weights.size() / columns; ++row) {
    uint32_t* sums = &table[row / depth * columns];
    for (int64_t column = 0; column < columns; ++column) sums[column] += *weight++;
  }
  return {std::move(table), linearize(context, index, shape)};
}

WeightSums sumsOfConv(const Contraction& conv, const Tensor& weights) {
  std::vector<uint32_t> table(weights.shape()[0]);
  const int64_t each = weights.size() / std::ssize(table);
  const auto* weight = weights.data<int8_t>();
  for (uint32_t& sum : table) {
    sum = std::accumulate(weight, weight + each, 0U);
    weight += each;
  }
  return {std::move(table), conv.variables[1]};
}

/// An output takes only the taps of its phase, its coordinates modulo the strides. The table is
/// [phase][filter].
WeightSums sumsOfTransposedConv(const Contraction& conv, const Tensor& weights) {
  const int64_t filters = conv.extents[1].fixed();
  const int64_t channelsEach = weights.shape()[0] / conv.groups;
  const int64_t filtersEach = weights.shape()[1];
  Shape phaseOfTap{0};
  Expr phase = conv.accumulator.context().index(0);
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const int64_t stride = conv.strides[axis];
    phase = phase * stride + floorMod(conv.variables[2 + axis] + conv.low[axis], stride);
    Shape longer;
    for (const int64_t outer : phaseOfTap) {
      for (int64_t tap = 0; tap < weights.shape()[2 + axis]; ++tap)
        longer.push_back(outer * stride + tap * conv.dilations[axis] % stride);
    }
    phaseOfTap = std::move(longer);
  }
  std::vector<uint32_t> table(elementCount(conv.strides) * filters);
  const auto* weight = weights.data<int8_t>();
  for (int64_t row = 0; row < weights.shape()[0] * filtersEach; ++row) {
    const int64_t filter = row / filtersEach / channelsEach * filtersEach + row % filtersEach;
    for (const int64_t own : phaseOfTap) table[own * filters + filter] += *weight++;
  }
  return {std::move(table), phase * filters + conv.variables[1]};
}

std::optional<Tensor> weightsOf(const Kernel& kernel) {
  Accessor weights = kernel.contraction->rhs;
  weights.value = weights.narrow;
  return kernel.constantView(weights);
}

}  // namespace

bool multipliesBytes(const Kernel& kernel) {
  constexpr int64_t mostPhases = 4096;
  const Contraction& contraction = *kernel.contraction;
  if (!contraction.lhs.narrow || bitsOf(contraction.lhs.narrow.type()) != 8 || !contraction.rhs.narrow ||
      contraction.rhs.narrow.type() != Type::I8)
    return false;
  if (!contraction.zero) return true;
  const bool isTransposed = contraction.kind == Contraction::Kind::TransposedConv;
  return weightsOf(kernel) && (!isTransposed || elementCount(contraction.strides) <= mostPhases);
}

void takeZeroPoint(Kernel& kernel) {
  Contraction& contraction = *kernel.contraction;
  if (!contraction.zero) return;
  const Tensor weights = weightsOf(kernel).value();
  WeightSums sums = contraction.kind == Contraction::Kind::Matmul ? sumsOfMatmul(contraction, weights)
                    : contraction.kind == Contraction::Kind::Conv
                        ? sumsOfConv(contraction, weights.dense())
                        : sumsOfTransposedConv(contraction, weights.dense());
  const Expr zero = contraction.padding = std::exchange(contraction.zero, {});
  const Tensor table = Tensor::allocate(DataType::U32, {std::ssize(sums.table)});
  const auto factor = static_cast<uint32_t>(zero.isConstant() ? zero.integer() : 1);
  llvm::transform(sums.table, table.mutableData<uint32_t>(), [&](uint32_t sum) { return sum * factor; });
  Expr excess = cast(Type::I32, load(Type::U32, kernel.addTable(table), sums.index));
  if (!zero.isConstant()) excess = excess * cast(Type::I32, zero);
  Substitution substitution(contraction.accumulator, contraction.accumulator - excess);
  rewrite(kernel.stages.front(), substitution);
  contraction.lhs.value = cast(Type::I32, contraction.lhs.narrow);
}

}  // namespace warpweld::kernel
