#include "codegen/cpu/contraction/problem.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/cpu/contraction/sampled.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Context;
using kernel::Contraction;
using kernel::Substitution;

Axis plainAxis(Context& context, const Extent& extent) {
  return {context.variable("p", extent), context.variable("q", extent), context.index(0)};
}

/// Makes a matmul compute the transpose of its result, from the transposes of its operands.
void transpose(Contraction& matmul) {
  const auto swapLastAxes = [](auto& matrix) {
    const size_t rows = matrix.extents.size() - 2;
    std::swap(matrix.extents[rows], matrix.extents[rows + 1]);
    std::swap(matrix.variables[rows], matrix.variables[rows + 1]);
  };
  std::swap(matmul.lhs, matmul.rhs);
  swapLastAxes(matmul.lhs);
  swapLastAxes(matmul.rhs);
  swapLastAxes(matmul);
}

void describeMatmul(const Contraction& matmul, Problem& problem, Exprs& result) {
  Context& context = problem.context();
  const size_t rows = matmul.extents.size() - 2;
  Extents groups(rows, 1);
  for (size_t i = 0; i < rows; ++i) {
    if (matmul.rhs.value.dependsOn(matmul.rhs.variables[i])) groups[i] = matmul.extents[i];
  }
  problem.group = context.variable("g", groups.product());
  problem.channel = context.variable("c", matmul.lhs.extents.back());
  problem.filter = context.variable("m", matmul.extents.back());
  const auto group = kernel::delinearize(problem.group, groups);
  Exprs left;
  for (size_t i = 0; i <= rows; ++i) {
    const bool isGroup = i < rows && groups[i] != 1;
    if (!isGroup) problem.axes.push_back(plainAxis(context, matmul.extents[i]));
    left.push_back(isGroup ? group[i] : problem.axes.back().input);
    result.push_back(isGroup ? group[i] : problem.axes.back().output);
  }
  Exprs right(group.begin(), group.end());
  left.push_back(problem.channel);
  right.insert(right.end(), {problem.channel, problem.filter});
  result.push_back(problem.filter);
  problem.input = matmul.lhs.at(left);
  problem.weight = matmul.rhs.at(right);
}

void describeConv(const Contraction& conv, Problem& problem, Exprs& result) {
  Context& context = problem.context();
  problem.group = context.variable("g", conv.groups);
  problem.channel = context.variable("c", conv.lhs.extents[1].fixed() / conv.groups);
  problem.filter = context.variable("m", conv.extents[1].fixed() / conv.groups);
  const Expr channel = positionOf({problem.group, problem.channel});
  const Expr filter = positionOf({problem.group, problem.filter});
  const Axis batch = problem.axes.emplace_back(plainAxis(context, conv.extents[0]));
  Exprs left{batch.input, channel};
  Exprs right =
      conv.kind == Contraction::Kind::Conv ? Exprs{filter, problem.channel} : Exprs{channel, problem.filter};
  result = {batch.output, filter};
  for (size_t i = 0; i < conv.strides.size(); ++i) {
    const Axis axis{context.variable("p", conv.extents[2 + i]),
                    context.variable("q", conv.lhs.extents[2 + i]),
                    context.variable("k", conv.rhs.extents[2 + i].fixed()),
                    conv.strides[i],
                    conv.dilations[i],
                    conv.low[i]};
    problem.axes.push_back(axis);
    left.push_back(axis.input);
    right.push_back(axis.tap);
    result.push_back(axis.output);
  }
  problem.input = conv.lhs.at(left);
  problem.weight = conv.rhs.at(right);
}

/// Whether the axis has one tap and no padding, as a batch has.
bool isPlain(const Axis& axis) { return axis.tap.isConstant() && !axis.isPadded(); }

bool loadsLinearly(llvm::ArrayRef<Expr> roots, Expr variable) {
  return llvm::all_of(kernel::reachable(roots), [&](Expr node) {
    return node.op() != kernel::Op::Load || kernel::symbolicStrideOf(node.operand(0), variable).has_value();
  });
}

/// Joins the plain axes `i - 1` and `i`, if that pays.
void joinAxes(Problem& problem, size_t i) {
  const Axis outer = problem.axes[i - 1];
  const Axis inner = problem.axes[i];
  const Extent row = inner.output.length();
  const Axis both = plainAxis(problem.context(), outer.output.length() * row);
  Substitution substitution;
  substitution.set(outer.input, floorDiv(both.input, row));
  substitution.set(inner.input, floorMod(both.input, row));
  substitution.set(outer.output, floorDiv(both.output, row));
  substitution.set(inner.output, floorMod(both.output, row));

  Problem joined = problem;
  joined.rewrite(substitution);
  const bool storesLinearly = llvm::all_of(joined.stores, [&](const kernel::Store& store) {
    return kernel::symbolicStrideOf(store.index, both.output) && loadsLinearly(store.value, both.output);
  });
  if (!loadsLinearly(joined.input, both.input) || (!storesLinearly && !isAtLeast(tuning::shortRow - 1, row)))
    return;
  joined.axes[i - 1] = both;
  joined.axes.erase(joined.axes.begin() + static_cast<ptrdiff_t>(i));
  problem = std::move(joined);
}

}  // namespace

Axis::Taps Axis::tapsInside(Expr position, int64_t outputs) const {
  const int64_t taps = tap.extent();
  const Expr start = position * stride - low;
  const Expr first = clamp(-floorDiv(start + (outputs - 1) * stride, dilation), 0, taps);
  const Expr end = clamp(-floorDiv(start - input.length(), dilation), 0, taps);
  return {first, tap.context().variable("k", taps, end - first)};
}

Exprs Problem::outputs() const {
  Exprs variables;
  for (const Axis& axis : axes) variables.push_back(axis.output);
  return variables;
}

Exprs Problem::taps() const {
  Exprs variables;
  for (const Axis& axis : axes) variables.push_back(axis.tap);
  return variables;
}

int64_t Problem::pixels() const { return nominalTripsOf(outputs()); }
int64_t Problem::depth() const { return volumeOf(taps()) * channel.nominal(); }
bool Problem::isPadded() const { return llvm::any_of(axes, std::mem_fn(&Axis::isPadded)); }

void Problem::rewrite(Substitution& substitution) {
  input = substitution(input);
  weight = substitution(weight);
  if (isStored) isStored = substitution(isStored);
  for (kernel::Store& store : stores)
    store = {store.buffer, substitution(store.index), substitution(store.value)};
}

Expr Problem::inputAt(Expr atGroup, Expr atChannel, llvm::ArrayRef<Expr> coordinates) const {
  Substitution substitution(group, atGroup);
  substitution.set(channel, atChannel);
  for (const auto [axis, coordinate] : llvm::zip_equal(axes, coordinates))
    substitution.set(axis.input, coordinate);
  return substitution(input);
}

Expr Problem::paddedInputAt(Expr atGroup, Expr atChannel, llvm::ArrayRef<Expr> coordinates) const {
  Expr inside = context().boolean(true);
  Exprs clamped;
  for (const auto [axis, coordinate] : llvm::zip_equal(axes, coordinates)) {
    inside = inside & within(coordinate, axis.input.length());
    clamped.push_back(clamp(coordinate, 0, axis.input.length() - 1));
  }
  return select(inside, inputAt(atGroup, atChannel, clamped), padding);
}

Block Problem::storesAt(Expr atGroup, Expr atFilter, llvm::ArrayRef<Expr> position, Expr sum) const {
  Substitution substitution(accumulator, sum);
  substitution.set(group, atGroup);
  substitution.set(filter, atFilter);
  for (const auto [axis, coordinate] : llvm::zip_equal(axes, position))
    substitution.set(axis.output, coordinate);
  Block block = cpu::stores(stores);
  cpu::rewrite(block, substitution);
  return isStored ? when(substitution(isStored), std::move(block)) : block;
}

Problem problemOf(const kernel::Kernel& kernel, bool narrow) {
  if (!kernel.contraction) throw Error(ErrorKind::Internal, "the kernel has no contraction to schedule");
  Contraction contraction = *kernel.contraction;
  if (narrow) {
    contraction.lhs.value = contraction.lhs.narrow;
    contraction.rhs.value = contraction.rhs.narrow;
  }
  Problem problem{.stores = kernel.stages.front().stores,
                  .accumulator = contraction.accumulator,
                  .padding = contraction.padding ? contraction.padding : like(contraction.accumulator, 0)};
  const bool isSampled = samplesOperand(contraction);
  if (isSampled) transpose(contraction);
  Exprs result;
  if (contraction.kind == Contraction::Kind::Matmul)
    describeMatmul(contraction, problem, result);
  else
    describeConv(contraction, problem, result);
  Substitution plain = kernel::inlineLookups();
  problem.rewrite(plain);
  Substitution substitution;
  for (const auto [from, to] : llvm::zip_equal(contraction.variables, result)) substitution.set(from, to);
  problem.rewrite(substitution);
  if (isSampled) groupSampledChannels(problem);
  const Expr weight = loadIn(problem.weight);
  problem.hasConstantWeights = weight && kernel.buffers[weight.integer()].data.defined();
  return problem;
}

void mergeAxes(Problem& problem) {
  Context& context = problem.context();
  for (Axis& axis : problem.axes) {
    if (!isPlain(axis)) continue;
    const Expr input = context.variable("q", axis.output.length());
    problem.input = Substitution(axis.input, axis.source(input))(problem.input);
    axis = {axis.output, input, axis.tap};
  }
  llvm::erase_if(problem.axes, [](const Axis& axis) { return isPlain(axis) && axis.output.isConstant(); });
  if (problem.axes.empty()) problem.axes.push_back(plainAxis(context, 1));
  for (size_t i = problem.axes.size() - 1; i > 0; --i) {
    if (isPlain(problem.axes[i - 1]) && isPlain(problem.axes[i])) joinAxes(problem, i);
  }
  // Tiles lie along the last axis, so that should not be a batch, which is often 1.
  const Expr last = problem.axes.back().output;
  if (last.isSymbolic() && last.nominal() == 1 && llvm::all_of(problem.axes, isPlain))
    std::ranges::stable_sort(problem.axes, {}, [](const Axis& axis) { return axis.output.nominal(); });
}

Expr loadIn(Expr value) {
  Expr largest;
  for (const Expr node : kernel::reachable(value)) {
    if (node.op() == kernel::Op::Load &&
        (!largest || nominalTripsOf(node.variables()) > nominalTripsOf(largest.variables())))
      largest = node;
  }
  return largest;
}

int64_t loadStride(Expr value, Expr variable) {
  const Expr element = loadIn(value);
  return element ? kernel::nominalStrideOf(element.operand(0), variable).value_or(0) : 0;
}

Expr positionOf(llvm::ArrayRef<Expr> variables) {
  return kernel::linearize(variables.front().context(), variables, lengthsOf(variables));
}

}  // namespace warpweld::cpu::contraction
