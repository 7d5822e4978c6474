#include "compiler/ir/attention.hpp"
#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "passes/passes.hpp"

namespace warpweld::passes {
namespace {

/// Thinner products would waste most of a tile, and a few queries would leave a GPU idle.
constexpr int64_t leastSide = 8;
/// A score is summed in one run, and computed again for each tile of a value's elements.
constexpr int64_t longestQuery = 512;
constexpr int64_t longestValue = 128;

bool isWithin(const Extent& extent, int64_t most) {
  return extent.isConstant() && extent.fixed() >= leastSide && extent.fixed() <= most;
}

bool suitsOneKernel(ww::MatmulOp matmul, ww::Attention attention) {
  const Extents weights = ww::extentsOf(matmul.getLhs());
  return !ww::isEmpty(matmul) && !ww::mayFillWithZeros(matmul) && !ww::mayFillWithZeros(attention.scores) &&
         nominalSize(weights[weights.size() - 2]) >= leastSide && nominalSize(weights.back()) >= leastSide &&
         isWithin(ww::extentsOf(attention.scores.getLhs()).back(), longestQuery) &&
         isWithin(ww::extentsOf(matmul).back(), longestValue) &&
         !attention.scores->hasAttr(ww::attentionAttribute);
}

}  // namespace

void markAttention(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (const ww::MatmulOp matmul : function.front().getOps<ww::MatmulOp>()) {
    const std::optional<ww::Attention> attention = ww::matchAttention(matmul);
    if (attention && suitsOneKernel(matmul, *attention))
      matmul->setAttr(ww::attentionAttribute, mlir::UnitAttr::get(function.getContext()));
  }
}

}  // namespace warpweld::passes
