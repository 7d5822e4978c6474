#include "codegen/gpu/schedule/implicit_gemm.hpp"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/packing.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Accessor;
using kernel::Contraction;

/// A matmul's leading axes that the right operand is the same along join the rows. Those before are the
/// batch. An attention's keys may differ along any of them.
size_t firstRowAxisOf(const Contraction& matmul) {
  size_t axis = matmul.extents.size() - 2;
  while (axis > 0 && !matmul.scores && !matmul.rhs.value.dependsOn(matmul.rhs.variables[axis - 1])) --axis;
  return axis;
}

Extents batchShapeOf(const Contraction& matmul) { return matmul.extents.slice(0, firstRowAxisOf(matmul)); }

Extents rowShapeOf(const Contraction& matmul) {
  return matmul.extents.slice(firstRowAxisOf(matmul), matmul.extents.size() - 1);
}

void indexMatmul(kernel::Kernel& kernel, Gemm& gemm) {
  const Contraction& matmul = *kernel.contraction;
  const size_t last = matmul.extents.size() - 1;
  const Extents batchShape = batchShapeOf(matmul);
  const Extents rowShape = rowShapeOf(matmul);
  auto indexOf = [=](Expr batch, Expr row, Expr innermost) {
    std::vector<Expr> index;
    llvm::append_range(index, kernel::delinearize(batch, batchShape));
    llvm::append_range(index, kernel::delinearize(row, rowShape));
    index.push_back(innermost);
    return index;
  };

  Accessor rhs = matmul.rhs;
  for (size_t axis = batchShape.size(); axis + 1 < last; ++axis)
    rhs.variables[axis] = kernel.context->index(0);
  Shape order(last + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[last - 1], order[last]);
  rhs = packed(kernel, rhs, order);

  const Expr always = kernel.context->boolean(true);
  gemm.lhs = {[=, lhs = matmul.lhs](Expr batch, Expr row, Expr k) {
                return Gemm::Element{always, lhs.at(indexOf(batch, row, k))};
              },
              !isContiguousAlong(matmul.lhs, last - 1)};
  gemm.rhs = {[=](Expr batch, Expr column, Expr k) {
                std::vector<Expr> index = indexOf(batch, k.context().index(0), column);
                index[last - 1] = k;
                return Gemm::Element{always, rhs.at(index)};
              },
              !isContiguousAlong(rhs, last)};
  gemm.place = [=](Expr batch, Expr row, Expr column) {
    return Gemm::Place{always, indexOf(batch, row, column)};
  };
}

/// A conv's rows are its pixels, and its columns the channels of one group. The batches are the groups and,
/// if it is transposed, the phases: outputs a stride apart use the same taps, and skip the others.
class ConvIndexing {
 public:
  explicit ConvIndexing(const Contraction& conv)
      : conv_(conv),
        channelsInnermost_(isContiguousAlong(conv.lhs, 1) || isTransposed()),
        batchShape_{conv.groups},
        rowShape_{conv.extents[0]} {
    for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
      const int64_t phases = isTransposed() && conv.dilations[axis] == 1 ? conv.strides[axis] : 1;
      batchShape_.push_back(phases);
      rowShape_.push_back(ceilDiv(conv.extents[2 + axis], phases));
      depthShape_.push_back(ceilDiv(conv.rhs.extents[2 + axis].fixed(), phases));
    }
    depthShape_.insert(channelsInnermost_ ? depthShape_.end() : depthShape_.begin(), inputsEach());
  }

  GemmShape shape() const {
    return {elementCount(batchShape_), rowShape_.product(), outputsEach(), elementCount(depthShape_)};
  }

  Gemm::Element input(Expr batch, Expr row, Expr k) const {
    const Gemm::Place output = unclampedPlace(batch, row, k.context().index(0));
    const Taps taps = tapsAt(batch, k);
    Expr inside = taps.inside;
    std::vector<Expr> index{output.index[0], taps.channel};
    for (size_t axis = 0; axis < conv_.strides.size(); ++axis) {
      const int64_t stride = conv_.strides[axis];
      const Expr shift = taps.places[axis] * conv_.dilations[axis] - conv_.low[axis];
      const Expr to = output.index[2 + axis];
      const Expr at = isTransposed() ? floorDiv(to - shift, stride) : to * stride + shift;
      if (isTransposed() && batchShape_[1 + axis] == 1)
        inside = inside & equal(floorMod(to - shift, stride), k.context().index(0));
      inside = inside & within(at, conv_.lhs.extents[2 + axis]);
      index.push_back(clamp(at, 0, conv_.lhs.extents[2 + axis] - 1));
    }
    return {inside, conv_.lhs.at(index)};
  }

  Gemm::Element weight(const Accessor& filter, Expr batch, Expr column, Expr k) const {
    const Taps taps = tapsAt(batch, k);
    std::vector<Expr> index = isTransposed()
                                  ? std::vector{taps.channel, column}
                                  : std::vector{groupOf(batch) * outputsEach() + column, taps.member};
    for (size_t axis = 0; axis < taps.places.size(); ++axis)
      index.push_back(clamp(taps.places[axis], 0, filter.extents[2 + axis] - 1));
    return {taps.inside, filter.at(index)};
  }

  Gemm::Place place(Expr batch, Expr row, Expr column) const {
    Gemm::Place result = unclampedPlace(batch, row, column);
    for (size_t axis = 2; axis < conv_.extents.size(); ++axis)
      result.index[axis] = clamp(result.index[axis], 0, conv_.extents[axis] - 1);
    return result;
  }

 private:
  struct Taps {
    Expr inside;
    /// The input channel within its group, and among all.
    Expr member;
    Expr channel;
    std::vector<Expr> places;
  };

  bool isTransposed() const { return conv_.kind == Contraction::Kind::TransposedConv; }
  int64_t inputsEach() const { return conv_.lhs.extents[1].fixed() / conv_.groups; }
  int64_t outputsEach() const { return conv_.extents[1].fixed() / conv_.groups; }
  Expr groupOf(Expr batch) const { return kernel::delinearize(batch, batchShape_).front(); }

  Taps tapsAt(Expr batch, Expr k) const {
    const auto phase = kernel::delinearize(batch, batchShape_);
    auto digits = kernel::delinearize(k, depthShape_);
    if (channelsInnermost_) std::rotate(digits.begin(), digits.end() - 1, digits.end());
    Taps taps{k.context().boolean(true), digits[0], phase[0] * inputsEach() + digits[0]};
    for (size_t axis = 0; axis < conv_.strides.size(); ++axis) {
      const int64_t phases = batchShape_[1 + axis];
      taps.places.push_back(digits[1 + axis] * phases + floorMod(phase[1 + axis] + conv_.low[axis], phases));
      taps.inside = taps.inside & (taps.places.back() < conv_.rhs.extents[2 + axis]);
    }
    return taps;
  }

  Gemm::Place unclampedPlace(Expr batch, Expr row, Expr column) const {
    const auto phase = kernel::delinearize(batch, batchShape_);
    const auto pixel = kernel::delinearize(row, rowShape_);
    Gemm::Place result{row.context().boolean(true), {pixel[0], phase[0] * outputsEach() + column}};
    for (size_t axis = 1; axis < pixel.size(); ++axis) {
      result.index.push_back(pixel[axis] * batchShape_[axis] + phase[axis]);
      result.inside = result.inside & (result.index.back() < conv_.extents[1 + axis]);
    }
    return result;
  }

  Contraction conv_;
  bool channelsInnermost_;
  Shape batchShape_;
  Extents rowShape_;
  Shape depthShape_;
};

void indexConv(kernel::Kernel& kernel, Gemm& gemm) {
  const Contraction& conv = *kernel.contraction;
  const bool transposed = conv.kind == Contraction::Kind::TransposedConv;
  const bool channelsLast = isContiguousAlong(conv.lhs, 1);
  const ConvIndexing indexing(conv);
  Shape order(conv.extents.size());
  std::iota(order.begin(), order.end(), 0);
  if (transposed) {
    std::ranges::rotate(order, order.begin() + 1);
  } else if (channelsLast) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  const Accessor filter = packed(kernel, conv.rhs, order);
  gemm.lhs = {[=](Expr batch, Expr row, Expr k) { return indexing.input(batch, row, k); }, channelsLast,
              conv.padding};
  gemm.rhs = {[=](Expr batch, Expr column, Expr k) { return indexing.weight(filter, batch, column, k); }};
  gemm.place = [=](Expr batch, Expr row, Expr column) { return indexing.place(batch, row, column); };
}

}  // namespace

bool isContiguousAlong(const Accessor& accessor, size_t axis) {
  const Expr element = storedElement(accessor.value);
  return element.op() == Op::Load && isContiguous(element, accessor.variables[axis]);
}

GemmShape gemmShapeOf(const kernel::Kernel& kernel) {
  const Contraction& contraction = *kernel.contraction;
  const bool isMatmul = contraction.kind == Contraction::Kind::Matmul;
  GemmShape shape = isMatmul ? GemmShape{.batches = batchShapeOf(contraction).product(),
                                         .rows = rowShapeOf(contraction).product(),
                                         .columns = contraction.extents.back(),
                                         .depth = contraction.lhs.extents.back()}
                             : ConvIndexing(contraction).shape();
  const Expr column = isMatmul ? contraction.variables.back() : contraction.variables[1];
  const std::vector<Expr>& inMemoryOrder = kernel.stages.front().variables;
  shape.alongColumns = !inMemoryOrder.empty() && inMemoryOrder.back() == column;
  return shape;
}

Gemm asGemm(kernel::Kernel& kernel) {
  Gemm gemm{gemmShapeOf(kernel)};
  if (kernel.contraction->kind == Contraction::Kind::Matmul) {
    indexMatmul(kernel, gemm);
  } else {
    indexConv(kernel, gemm);
  }
  return gemm;
}

}  // namespace warpweld::gpu
