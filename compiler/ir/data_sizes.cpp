#include "compiler/ir/data_sizes.hpp"

#include "compiler/ir/graph.hpp"

namespace warpweld::ww {
namespace {

/// Whether a tensor with these extents is empty wherever `extent` is 0.
bool vanishesWith(const Extents& extents, const Extent& extent) {
  // Any factor would do for the proof. This one is above the strides and scales that models have.
  constexpr int64_t factor = 1024;
  return llvm::is_contained(extents, extent) || exactQuotient(extents.product(), extent).has_value() ||
         llvm::any_of(extents, [&](const Extent& own) {
           return own.dependsOnData() && isAtLeast(factor * extent, own);
         });
}

}  // namespace

Extents symbolsDefinedBy(mlir::Operation* op) {
  if (auto fusion = mlir::dyn_cast<FusionOp>(op)) op = &fusion.getBody()->front();
  const mlir::Attribute symbols = op->getDiscardableAttr(definesAttribute);
  return symbols ? extentsIn(symbols) : Extents();
}

// A check is stored as [kind, [a, b], failure].

std::vector<SizeCheck> checksOf(mlir::Operation* op) {
  std::vector<SizeCheck> checks;
  const auto all = op->getAttrOfType<mlir::ArrayAttr>(checksAttribute);
  if (!all) return checks;
  for (const auto stored : all.getAsRange<mlir::ArrayAttr>()) {
    const Extents sides = extentsIn(stored[1]);
    checks.push_back({static_cast<SizeCheck::Kind>(mlir::cast<mlir::IntegerAttr>(stored[0]).getInt()),
                      sides[0], sides[1], mlir::cast<mlir::StringAttr>(stored[2]).str()});
  }
  return checks;
}

void addCheck(mlir::Operation* op, const SizeCheck& check) {
  mlir::Builder builder(op);
  const mlir::Attribute sides = extentsAttribute(op->getContext(), {check.a, check.b});
  const mlir::Attribute kind = builder.getI64IntegerAttr(static_cast<int64_t>(check.kind));
  llvm::SmallVector<mlir::Attribute> all;
  if (const auto earlier = op->getAttrOfType<mlir::ArrayAttr>(checksAttribute)) {
    for (const auto stored : earlier.getAsRange<mlir::ArrayAttr>()) {
      if (stored[0] == kind && stored[1] == sides) return;
      all.push_back(stored);
    }
  }
  all.push_back(builder.getArrayAttr({kind, sides, builder.getStringAttr(check.failure)}));
  op->setDiscardableAttr(checksAttribute, builder.getArrayAttr(all));
}

LoopCounts countsOf(LoopOp loop) {
  const Extents counts = extentsIn(loop.getCounts());
  return {counts[0], counts[1], counts[2]};
}

std::string unevenPiecesOf(LoopOp loop) {
  return aboutNode(loop.getLoc(), "its turns give values of different shapes");
}

bool isStepwise(mlir::ModuleOp module) {
  return module
      .walk([](mlir::Operation* op) {
        const bool needsRun = mlir::isa<ReadOp, LoopOp>(op);
        return needsRun ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

Extent hasElements(mlir::ValueRange values) {
  Extents seen;
  Extent least = 1;
  for (const mlir::Value value : values) {
    for (const Extent& extent : extentsOf(value)) {
      if (!llvm::is_contained(seen, extent) && mayBeZero(seen.emplace_back(extent)))
        least = min(least, extent);
    }
  }
  return least;
}

bool operandsVanishWith(mlir::Operation* op, mlir::Value value) {
  return llvm::all_of(op->getOperands(), [&](mlir::Value operand) {
    return llvm::all_of(extentsOf(operand), [&](const Extent& extent) {
      return !mayBeZero(extent) || vanishesWith(extentsOf(value), extent);
    });
  });
}

bool mayFillWithZeros(mlir::Operation* op) {
  auto pad = mlir::dyn_cast_if_present<PadOp>(op);
  const bool makesElements = mlir::isa_and_present<ReduceOp, WindowReduceOp, MatmulOp, ConvOp>(op) ||
                             (pad && pad.getMode() == PadMode::Constant);
  return makesElements && !operandsVanishWith(op, op->getResult(0));
}

}  // namespace warpweld::ww
