#include "codegen/kernel/kernel.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/scalar.hpp"

namespace warpweld::kernel {
namespace {

Expr expandMatmul(const Contraction& matmul) {
  Context& context = matmul.accumulator.context();
  const Expr k = context.variable("k", matmul.lhs.extents.back());
  std::vector<Expr> left = matmul.variables;
  std::vector<Expr> right = matmul.variables;
  left.back() = k;
  right[right.size() - 2] = k;
  return reduce({Op::Add, like(matmul.accumulator, 0), {k}, {matmul.lhs.at(left) * matmul.rhs.at(right)}});
}

Expr expandConv(const Contraction& conv) {
  Context& context = conv.accumulator.context();
  const bool transposed = conv.kind == Contraction::Kind::TransposedConv;
  const int64_t inputsEach = conv.lhs.extents[1].fixed() / conv.groups;
  const int64_t outputsEach = conv.extents[1].fixed() / conv.groups;
  const Expr filter = conv.variables[1];
  const Expr member = context.variable("c", inputsEach);
  const Expr channel = floorDiv(filter, outputsEach) * inputsEach + member;

  Reduction sum{Op::Add, like(conv.accumulator, 0), {member}};
  std::vector<Expr> inputIndex{conv.variables[0], channel};
  std::vector<Expr> filterIndex{transposed ? channel : filter,
                                transposed ? floorMod(filter, outputsEach) : member};
  Expr inside = context.boolean(true);
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const Expr tap = context.variable("k", conv.rhs.extents[2 + axis]);
    const Expr shift = tap * conv.dilations[axis] - conv.low[axis];
    Expr at = conv.variables[2 + axis] * conv.strides[axis] + shift;
    if (transposed) {
      const Expr spread = conv.variables[2 + axis] - shift;
      inside = inside & equal(floorMod(spread, conv.strides[axis]), context.index(0));
      at = floorDiv(spread, conv.strides[axis]);
    }
    const Extent extent = conv.lhs.extents[2 + axis];
    inside = inside & within(at, extent);
    sum.variables.push_back(tap);
    inputIndex.push_back(clamp(at, 0, extent - 1));
    filterIndex.push_back(tap);
  }
  sum.terms = {select(inside, conv.lhs.at(inputIndex), sum.initial) * conv.rhs.at(filterIndex)};
  return reduce(sum);
}

}  // namespace

Expr Accessor::at(llvm::ArrayRef<Expr> index) const {
  Substitution substitution;
  for (const auto [variable, coordinate] : llvm::zip_equal(variables, index))
    substitution.set(variable, coordinate);
  return substitution(value);
}

int Kernel::addTable(const Tensor& data) {
  const int number = addBuffer(Buffer::Kind::Table, typeOf(data.type()), data.size());
  buffers.back().data = data;
  return number;
}

int Kernel::addBuffer(Buffer::Kind kind, Type type, const Extent& elements) {
  if (!elements.isConstant()) guardOrPin(maxSymbolicElements, elements);
  buffers.push_back({.kind = kind, .type = type, .bounds = {0, elements - 1}});
  return static_cast<int>(buffers.size()) - 1;
}

int Kernel::statusBuffer() const {
  return static_cast<int>(std::ranges::find(buffers, Buffer::Kind::Status, &Buffer::kind) - buffers.begin());
}

int Kernel::scalarsBuffer() const {
  return static_cast<int>(std::ranges::find(buffers, Buffer::Kind::Scalars, &Buffer::kind) - buffers.begin());
}

std::optional<Tensor> Kernel::constantView(const Accessor& accessor) const {
  const Expr element = withoutWidening(accessor.value);
  if (element.op() != Op::Load || !buffers[element.integer()].data.defined()) return std::nullopt;
  Shape shape;
  Shape strides;
  for (const auto [extent, variable] : llvm::zip_equal(accessor.extents, accessor.variables)) {
    const std::optional<int64_t> stride = strideOf(element.operand(0), variable);
    if (!stride || (!extent.isConstant() && stride != 0)) return std::nullopt;
    shape.push_back(extent.isConstant() ? extent.fixed() : 1);
    strides.push_back(*stride);
  }
  const Sum index(element.operand(0));
  if (llvm::any_of(index.terms, [](const Sum::Term& term) { return term.value.op() != Op::Variable; }))
    return std::nullopt;
  return buffers[element.integer()].data.strided(shape, strides, index.constant);
}

void rewrite(Stage& stage, Substitution& substitution) {
  for (Store& store : stage.stores)
    store = {store.buffer, substitution(store.index), substitution(store.value)};
}

std::vector<Expr> rootsOf(const Stage& stage) {
  std::vector<Expr> roots;
  for (const Store& store : stage.stores) roots.insert(roots.end(), {store.index, store.value});
  return roots;
}

void expandContraction(Kernel& kernel) {
  if (!kernel.contraction) return;
  const Contraction& contraction = *kernel.contraction;
  const bool isMatmul = contraction.kind == Contraction::Kind::Matmul;
  Substitution substitution(contraction.accumulator,
                            isMatmul ? expandMatmul(contraction) : expandConv(contraction));
  rewrite(kernel.stages.front(), substitution);
  kernel.contraction.reset();
}

}  // namespace warpweld::kernel
