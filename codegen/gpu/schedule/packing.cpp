#include "codegen/gpu/schedule/packing.hpp"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

#include "codegen/kernel/index.hpp"

namespace warpweld::gpu {
namespace {

/// Converts to f16, rounding ties to even.
uint16_t halfBits(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  const auto bits = std::bit_cast<uint32_t>(size);
  if (std::isnan(value)) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}

Tensor halvesOf(const Tensor& dense) {
  Tensor halves = Tensor::allocate(DataType::F16, dense.shape());
  std::transform(dense.data<float>(), dense.data<float>() + dense.size(),
                 static_cast<uint16_t*>(halves.mutableRawData()), halfBits);
  return halves;
}

}  // namespace

Expr storedElement(Expr value) {
  Expr inner = value;
  while (inner.op() == Op::Cast || inner.op() == Op::Bitcast ||
         (inner.op() == Op::ShiftLeft && inner.operand(1).isConstant()))
    inner = inner.operand(0);
  return inner.op() == Op::Load ? inner : value;
}

kernel::Accessor packed(kernel::Kernel& kernel, const kernel::Accessor& operand, const Shape& order,
                        bool asHalves) {
  // A constant is the same all along a symbolic axis that it is broadcast to, so one place stands for all.
  kernel::Accessor fixed = operand;
  for (const auto [extent, variable] : llvm::zip_equal(fixed.extents, fixed.variables)) {
    if (extent.isConstant()) continue;
    if (operand.value.dependsOn(variable)) return operand;
    extent = 1;
    variable = kernel.context->index(0);
  }
  const std::optional<Tensor> view = kernel.constantView(fixed);
  if (!view) return operand;
  Shape shape;
  Shape strides;
  std::vector<Expr> index;
  for (const int64_t axis : order) {
    shape.push_back(view->shape()[axis]);
    strides.push_back(view->strides()[axis]);
    index.push_back(fixed.variables[axis]);
  }
  const Tensor ordered = view->strided(shape, strides);
  const bool rounds = asHalves && view->type() == DataType::F32;
  // A splat stays as small as it is.
  const bool repeats = view->size() > kernel.buffers[storedElement(operand.value).integer()].data.size();
  if (repeats || (ordered.isDense() && !rounds)) return operand;

  const Tensor table = rounds ? halvesOf(ordered.dense()) : ordered.dense();
  const Expr element = load(kernel::typeOf(table.type()), kernel.addTable(table),
                            kernel::linearize(*kernel.context, index, shape));
  kernel::Accessor result = operand;
  result.value = rounds ? cast(Type::F32, element)
                        : kernel::Substitution(storedElement(operand.value), element)(operand.value);
  return result;
}

}  // namespace warpweld::gpu
