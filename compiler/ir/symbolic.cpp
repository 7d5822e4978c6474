// Symbolic extents in types and attributes.

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"

namespace warpweld::ww {
namespace {

llvm::DenseMap<mlir::StringAttr, Extent>& extentsByText(mlir::MLIRContext* context) {
  return context->getLoadedDialect<WWDialect>()->extents;
}

mlir::DenseI64ArrayAttr constantOffsetsOf(mlir::Operation* op) {
  if (auto slice = mlir::dyn_cast<SliceOp>(op)) return slice.getStartsAttr();
  if (auto pad = mlir::dyn_cast<PadOp>(op)) return pad.getLowAttr();
  return mlir::cast<WindowReduceOp>(op).getLowAttr();
}

}  // namespace

mlir::Attribute extentsAttribute(mlir::MLIRContext* context, const Extents& extents) {
  mlir::Builder builder(context);
  if (extents.isConstant()) return builder.getDenseI64ArrayAttr(extents.fixed());
  llvm::SmallVector<mlir::Attribute> entries;
  for (const Extent& extent : extents) {
    if (extent.isConstant()) {
      entries.push_back(builder.getI64IntegerAttr(extent.fixed()));
    } else {
      const mlir::StringAttr text = builder.getStringAttr(extent.text());
      extentsByText(context)[text] = extent;
      entries.push_back(text);
    }
  }
  return builder.getArrayAttr(entries);
}

Extents extentsIn(mlir::Attribute attribute) {
  if (auto constants = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute))
    return constants.asArrayRef().vec();
  const auto& known = extentsByText(attribute.getContext());
  Extents extents;
  extents.reserve(mlir::cast<mlir::ArrayAttr>(attribute).size());
  for (const mlir::Attribute entry : mlir::cast<mlir::ArrayAttr>(attribute)) {
    if (auto constant = mlir::dyn_cast<mlir::IntegerAttr>(entry)) {
      extents.emplace_back(constant.getInt());
    } else if (const auto found = known.find(mlir::cast<mlir::StringAttr>(entry)); found != known.end()) {
      extents.push_back(found->second);
    } else {
      throw Error(ErrorKind::Unsupported, "a graph with symbolic extents cannot be read from its text");
    }
  }
  return extents;
}

Extents offsetsOf(mlir::Operation* op) {
  const mlir::Attribute symbolic = op->getDiscardableAttr(offsetsAttribute);
  return extentsIn(symbolic ? symbolic : constantOffsetsOf(op));
}

Shape constantOffsets(const Extents& offsets) {
  Shape shape;
  for (const Extent& offset : offsets)
    shape.push_back(offset.isConstant() ? offset.fixed() : mlir::ShapedType::kDynamic);
  return shape;
}

void setOffsets(mlir::Operation* op, const Extents& offsets) {
  op->setAttr(mlir::isa<SliceOp>(op) ? "starts" : "low",
              mlir::DenseI64ArrayAttr::get(op->getContext(), constantOffsets(offsets)));
  if (offsets.isConstant()) {
    op->removeDiscardableAttr(offsetsAttribute);
  } else {
    op->setDiscardableAttr(offsetsAttribute, extentsAttribute(op->getContext(), offsets));
  }
}

Extents symbolicExtentsIn(mlir::Operation* op) {
  Extents found;
  if (extentsByText(op->getContext()).empty()) return found;
  const auto add = [&](mlir::Attribute extents) {
    if (!extents) return;
    llvm::copy_if(extentsIn(extents), std::back_inserter(found), std::not_fn(&Extent::isConstant));
  };
  op->walk([&](mlir::Operation* inner) {
    for (const mlir::TypeRange types :
         {mlir::TypeRange(inner->getOperandTypes()), mlir::TypeRange(inner->getResultTypes())}) {
      for (const mlir::Type type : types) add(mlir::cast<mlir::RankedTensorType>(type).getEncoding());
    }
    add(inner->getDiscardableAttr(offsetsAttribute));
    if (auto list = mlir::dyn_cast<ExtentsOp>(inner)) add(list.getValues());
    if (auto loop = mlir::dyn_cast<LoopOp>(inner)) add(loop.getCounts());
    add(inner->getDiscardableAttr(definesAttribute));
  });
  return found;
}

std::pair<double, double> scaleOf(ResizeOp op, size_t axis) {
  if (op.getDenominators()[axis] != 0) return {op.getNumerators()[axis], op.getDenominators()[axis]};
  return {static_cast<double>(shapeOf(op)[axis]), static_cast<double>(shapeOf(op.getInput())[axis])};
}

}  // namespace warpweld::ww
