#include "codegen/gpu/schedule/packing.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/kernel/index.hpp"

namespace warpweld::gpu {
Expr storedElement(Expr value) {
  Expr inner = value;
  while (inner.op() == Op::Cast || inner.op() == Op::Bitcast ||
         (inner.op() == Op::ShiftLeft && inner.operand(1).isConstant()))
    inner = inner.operand(0);
  return inner.op() == Op::Load ? inner : value;
}

kernel::Accessor packed(kernel::Kernel& kernel, const kernel::Accessor& operand, const Shape& order) {
  const Expr stored = storedElement(operand.value);
  const std::optional<Tensor> view = kernel.constantView({operand.extents, operand.variables, stored});
  if (!view) return operand;
  Shape shape;
  Shape strides;
  std::vector<Expr> index;
  for (const int64_t axis : order) {
    shape.push_back(view->shape()[axis]);
    strides.push_back(view->strides()[axis]);
    index.push_back(shape.back() == 1 ? kernel.context->index(0) : operand.variables[axis]);
  }
  const Tensor ordered = view->strided(shape, strides);

  // A splat stays as small as it is.
  const bool repeats = view->size() > kernel.buffers[stored.integer()].data.size();
  if (repeats || ordered.isDense()) return operand;

  const Tensor table = ordered.dense();
  const Expr element = load(kernel::typeOf(table.type()), kernel.addTable(table),
                            kernel::linearize(*kernel.context, index, shape));
  kernel::Accessor result = operand;
  result.value = kernel::Substitution(stored, element)(operand.value);
  return result;
}

}  // namespace warpweld::gpu
