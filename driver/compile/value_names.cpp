#include "driver/compile/value_names.hpp"

#include <format>
#include <unordered_map>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/source.hpp"

namespace warpweld::pipeline {
namespace {

// A name is recorded as the metadata [name, type, result number] of a fused location. Passes give an op's
// location also to the ops that they derive from it, such as a partial sum. The type tells those apart.

mlir::StringAttr nameIn(mlir::Location location, mlir::OpResult value) {
  const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location);
  if (!fused) return {};
  if (const auto record = mlir::dyn_cast_if_present<mlir::ArrayAttr>(fused.getMetadata())) {
    if (mlir::cast<mlir::TypeAttr>(record[1]).getValue() == value.getType() &&
        mlir::cast<mlir::IntegerAttr>(record[2]).getInt() == value.getResultNumber())
      return mlir::cast<mlir::StringAttr>(record[0]);
  }
  for (const mlir::Location part : fused.getLocations())
    if (const mlir::StringAttr name = nameIn(part, value)) return name;
  return {};
}

mlir::StringAttr recordedName(mlir::Value value) {
  const auto result = mlir::dyn_cast<mlir::OpResult>(value);
  return result ? nameIn(result.getLoc(), result) : mlir::StringAttr();
}

/// A value that has several names, as after an Identity, keeps the first.
void recordName(mlir::Value value, llvm::StringRef name) {
  const auto result = mlir::dyn_cast<mlir::OpResult>(value);
  if (!result || recordedName(value)) return;
  mlir::Builder builder(value.getContext());
  const mlir::ArrayAttr record =
      builder.getArrayAttr({builder.getStringAttr(name), mlir::TypeAttr::get(value.getType()),
                            builder.getI64IntegerAttr(result.getResultNumber())});
  result.getOwner()->setLoc(builder.getFusedLoc({result.getLoc()}, record));
}

/// A key that matches an initializer with the constants made from it, in any shape. The IR copies a small
/// initializer's elements and borrows a large one's, so the key holds the elements or their address.
std::string identityOf(const Tensor& dense) {
  constexpr size_t largestCopied = 512;
  const std::string_view bytes(static_cast<const char*>(dense.rawData()),
                               dense.size() * sizeOf(dense.type()));
  if (bytes.size() <= largestCopied) return std::format("{} {}", nameOf(dense.type()), bytes);
  return std::format("{} {}", dense.rawData(), bytes.size());
}

void recordInitializerNames(const Model& model, mlir::ModuleOp module) {
  std::unordered_map<std::string, llvm::StringRef> names;
  for (const auto& [name, tensor] : model.impl().graph.initializers)
    if (tensor.defined() && tensor.isDense()) names.try_emplace(identityOf(tensor), name);
  module.walk([&](ww::ConstantOp constant) {
    if (ww::isSplat(constant)) return;
    const auto found = names.find(identityOf(ww::constantValue(constant)));
    if (found == names.end()) return;
    recordName(constant, found->second);
    // A reshape of an initializer, as a conv's bias gets, is folded into a constant with the same elements.
    for (mlir::Operation* user : constant->getUsers())
      if (mlir::isa<ww::ReshapeOp>(user)) recordName(user->getResult(0), found->second);
  });
}

/// The name of the function's input or output that `value` is, if it has one.
mlir::StringAttr portName(mlir::Value value) {
  auto function = mlir::cast<mlir::func::FuncOp>(value.getParentBlock()->getParentOp());
  if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value))
    return function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ww::nameAttribute);
  if (value.getDefiningOp<ww::ConstantOp>()) return {};
  for (mlir::OpOperand& use : value.getUses()) {
    if (mlir::isa<mlir::func::ReturnOp>(use.getOwner()))
      return function.getResultAttrOfType<mlir::StringAttr>(use.getOperandNumber(), ww::nameAttribute);
  }
  return {};
}

}  // namespace

void recordValueNames(const Model& model, const importer::ImportedGraph& graph) {
  for (const auto& [name, value] : graph.values) recordName(value, name);
  recordInitializerNames(model, graph.module.get());
}

std::string valueName(mlir::Value value) {
  if (const mlir::StringAttr name = portName(value)) return name.str();
  if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value))
    return std::format("input {} of the loop", argument.getArgNumber());
  if (auto fusion = value.getDefiningOp<ww::FusionOp>())
    value =
        fusion.getBody()->getTerminator()->getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber());
  if (const mlir::StringAttr name = recordedName(value)) return name.str();
  mlir::Operation* op = value.getDefiningOp();
  const std::string kind = mlir::isa_and_present<ww::ConstantOp>(op) ? "constant" : "intermediate";
  const std::vector<std::string> nodes = op != nullptr ? ww::nodeNames(op) : std::vector<std::string>();
  return nodes.empty() ? kind : std::format("{} of {}", kind, nodes.front());
}

}  // namespace warpweld::pipeline
