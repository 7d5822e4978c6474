#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// A GPU's widest access, which every argument is aligned to.
constexpr int64_t alignment = 16;
/// Parts that interleave more finely than cache lines are better written by one kernel.
constexpr int64_t minRunBytes = 64;
/// Each part that cannot be written in place takes a launch to copy.
constexpr size_t maxCopies = 2;

/// The concat, if `fusion` does nothing but join its operands.
ww::ConcatOp onlyConcat(ww::FusionOp fusion) {
  auto concat = mlir::dyn_cast<ww::ConcatOp>(fusion.getBody()->front());
  if (!concat || fusion.getBody()->getOperations().size() != 2 || fusion.getNumResults() != 1) return nullptr;
  // The whole needs its memory when the first part is computed, and a later part's extent may not be known
  // then.
  return ww::isOpaque(concat) || ww::extentsOf(concat)[concat.getAxis()].dependsOnData() ? nullptr : concat;
}

/// Whether the kernel that computes `part` can write it with `strides`, keeping the same innermost axis.
bool canMove(mlir::Value part, const Extents& strides) {
  auto producer = part.getDefiningOp<ww::FusionOp>();
  if (!producer || producer->hasAttr(ww::stridesAttribute) || staysRowMajor(part)) return false;
  if (llvm::any_of(*producer.getBody(), [](mlir::Operation& op) { return ww::mayFillWithZeros(&op); }))
    return false;
  return llvm::all_of(llvm::zip_equal(ww::extentsOf(part), ww::layoutOf(part), strides),
                      [](const auto& axis) {
                        const auto [extent, present, wanted] = axis;
                        return extent == 1 || (present == 1) == (wanted == 1);
                      });
}

mlir::Value copyOf(mlir::Value part, mlir::OpBuilder& builder, mlir::Location location) {
  auto copy = builder.create<ww::FusionOp>(location, part.getType(), part, mlir::ArrayAttr());
  mlir::Block& body = copy.getRegion().emplaceBlock();
  mlir::OpBuilder::atBlockEnd(&body).create<ww::YieldOp>(location,
                                                         body.addArgument(part.getType(), location));
  return copy.getResult(0);
}

void setStrides(mlir::Value part, const Extents& strides) {
  mlir::Operation* producer = part.getDefiningOp();
  mlir::Builder builder(producer);
  llvm::SmallVector<mlir::Attribute> all;
  for (const mlir::Value result : producer->getResults())
    all.push_back(ww::extentsAttribute(part.getContext(), result == part ? strides : ww::layoutOf(result)));
  producer->setAttr(ww::stridesAttribute, builder.getArrayAttr(all));
}

void place(ww::FusionOp fusion, ww::ConcatOp concat) {
  const mlir::Value whole = fusion.getResult(0);
  const Extents strides = ww::layoutOf(whole);
  const size_t axis = concat.getAxis();
  const Extent bytesEach = strides[axis] * static_cast<int64_t>(sizeOf(ww::dataType(whole)));
  llvm::SmallVector<mlir::Value> parts;
  llvm::SmallVector<size_t> copied;
  int64_t copiedSize = 0;
  Extent offset;
  for (const mlir::Value argument : concat.getInputs()) {
    const mlir::Value part = fusion.getOperand(mlir::cast<mlir::BlockArgument>(argument).getArgNumber());
    const Extent run = ww::extentsOf(part)[axis] * bytesEach;
    if (ww::isEmpty(part) || !exactQuotient(offset, alignment)) return;
    if (nominalSize(run) < minRunBytes || !canMove(part, strides) || llvm::is_contained(parts, part)) {
      copied.push_back(parts.size());
      copiedSize += nominalSize(ww::countOf(part));
    }
    parts.push_back(part);
    offset += run;
  }
  if (copied.size() > maxCopies || 2 * copiedSize > nominalSize(ww::countOf(whole))) return;

  mlir::OpBuilder builder(fusion);
  for (const size_t i : copied) parts[i] = copyOf(parts[i], builder, concat.getLoc());
  for (const mlir::Value part : parts) setStrides(part, strides);
  auto joined = builder.create<ww::ConcatOp>(concat.getLoc(), whole.getType(), parts, concat.getAxisAttr());
  setStrides(joined, strides);
  fusion->replaceAllUsesWith(joined);
  fusion.erase();
}

}  // namespace

void placeConcats(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (const ww::FusionOp fusion : llvm::make_early_inc_range(function.front().getOps<ww::FusionOp>())) {
    if (const ww::ConcatOp concat = onlyConcat(fusion)) place(fusion, concat);
  }
}

}  // namespace warpweld::passes
