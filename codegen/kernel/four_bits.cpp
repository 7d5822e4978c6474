#include "codegen/kernel/four_bits.hpp"

#include <llvm/ADT/STLExtras.h>

#include <map>

#include "runtime/base/division.hpp"

namespace warpweld::kernel {

Tensor inFourBits(const Tensor& weights, int64_t width) {
  const int64_t rows = weights.size() / width;
  Tensor table = Tensor::allocate(DataType::U8, {ceilDiv(rows, 2), width});
  const auto* from = static_cast<const uint8_t*>(weights.rawData());
  auto* to = table.mutableData<uint8_t>();
  for (int64_t row = 0; row < rows; row += 2, from += 2 * width) {
    for (int64_t i = 0; i < width; ++i)
      *to++ = (from[i] & 15U) | (row + 1 < rows ? from[width + i] << 4U : 0);
  }
  return table;
}

Expr loadFourBits(Type type, int table, int64_t width, Expr row, Expr column) {
  const Expr pair = cast(Type::I32, load(Type::U8, table, floorDiv(row, 2) * width + column));
  const Expr shift = floorMod(row, 2) * 4;
  if (isUnsigned(type))
    return cast(type, binary(Op::And, binary(Op::ShiftRight, pair, cast(Type::I32, shift)), 15));
  return cast(type, binary(Op::ShiftRight, binary(Op::ShiftLeft, pair, cast(Type::I32, 28 - shift)), 28));
}

Substitution readingFourBits(Kernel& kernel) {
  return Substitution([&kernel, tables = std::make_shared<std::map<int64_t, int>>()](Expr node) {
    if (node.op() != Op::Load || !kernel.buffers[node.integer()].hasFourBits) return node;
    if (!tables->contains(node.integer()))
      (*tables)[node.integer()] = kernel.addTable(inFourBits(kernel.buffers[node.integer()].data, 1));
    return loadFourBits(node.type(), tables->at(node.integer()), 1, node.operand(0), node.context().index(0));
  });
}

void readFourBits(Kernel& kernel) {
  if (llvm::none_of(kernel.buffers, std::mem_fn(&Buffer::hasFourBits))) return;
  Substitution substitution = readingFourBits(kernel);
  for (Stage& stage : kernel.stages) rewrite(stage, substitution);
  if (!kernel.contraction) return;
  for (Accessor* operand : {&kernel.contraction->lhs, &kernel.contraction->rhs})
    operand->value = substitution(operand->value);
  if (std::optional<Scores>& scores = kernel.contraction->scores)
    scores->keys.value = substitution(scores->keys.value);
}

}  // namespace warpweld::kernel
