#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/tensor.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::ww {

/// The attributes of the main function's arguments and results. A fusion that writes into a concatenation
/// also has `ww.strides`, with an array for each result, which overrides its `order`.
inline constexpr llvm::StringLiteral nameAttribute = "ww.name";
inline constexpr llvm::StringLiteral stridesAttribute = "ww.strides";
inline constexpr llvm::StringLiteral offsetsAttribute = "ww.offsets";
/// Marks a constant of int8 or uint8 whose elements fit in four bits, so that it can be stored in half the
/// bytes.
inline constexpr llvm::StringLiteral fourBitsAttribute = "ww.four_bits";
/// Marks a cast that rounds an operand to the precision that the user chose. It may make a subnormal 0.
inline constexpr llvm::StringLiteral roundsOperandAttribute = "ww.rounds_operand";
/// Marks a conv or matmul that may round its f32 operands to tf32, for which there is no type.
inline constexpr llvm::StringLiteral tf32Attribute = "ww.tf32";

/// A single-threaded context with the graph IR loaded.
std::unique_ptr<mlir::MLIRContext> createContext();

mlir::func::FuncOp mainFunction(mlir::ModuleOp module);

mlir::func::FuncOp bodyOf(LoopOp loop);

/// Whether `op` has a kernel or a step to itself: it has the trait, or is a concat whose parts may be empty.
bool isOpaque(mlir::Operation* op);

/// The opaque op in `fusion`, or null. Such an op is always alone in its fusion.
mlir::Operation* opaqueIn(FusionOp fusion);

mlir::RankedTensorType tensorType(mlir::MLIRContext* context, DataType type, const Extents& extents);
DataType dataType(mlir::Value value);
size_t rankOf(mlir::Value value);
Extents extentsOf(mlir::Value value);
/// The number of elements.
Extent countOf(mlir::Value value);
bool isEmpty(mlir::Value value);

/// The strides in memory of a function argument, a constant or a fusion's result. A fusion's block argument
/// has its operand's strides.
Extents layoutOf(mlir::Value value);

/// The extents, the number of elements, their bytes, and the strides, for code that takes only constants.
/// They treat a symbolic value as `Extent::fixed` does.
llvm::ArrayRef<int64_t> shapeOf(mlir::Value value);
int64_t sizeOf(mlir::Value value);
int64_t bytesOf(mlir::Value value);
Shape stridesOf(mlir::Value value);

/// A list of extents as an attribute, and back. It is an array of int64 if they are all constants.
mlir::Attribute extentsAttribute(mlir::MLIRContext* context, const Extents& extents);
Extents extentsIn(mlir::Attribute attribute);

/// The `starts` of a slice, or the `low` of a pad or a window reduction. To make such an op, give it
/// `constantOffsets` as that attribute, and then call `setOffsets`.
Extents offsetsOf(mlir::Operation* op);
Shape constantOffsets(const Extents& offsets);
void setOffsets(mlir::Operation* op, const Extents& offsets);

/// The symbolic extents in the types and attributes of `op` and of the ops inside it.
Extents symbolicExtentsIn(mlir::Operation* op);
inline bool isSymbolic(mlir::Operation* op) { return !symbolicExtentsIn(op).empty(); }

/// The scale of a resize along `axis`, as its numerator and denominator. It needs fixed extents.
std::pair<double, double> scaleOf(ResizeOp op, size_t axis);

/// The location of an op that comes from the ONNX node `name`. Merged ops have a fused location.
mlir::Location nodeLocation(mlir::MLIRContext* context, llvm::StringRef name);

/// The ONNX nodes that `op` and the ops inside it come from, each once, in order.
std::vector<std::string> nodeNames(mlir::Operation* op);

/// `message`, after the name of the first ONNX node of `location`.
std::string aboutNode(mlir::Location location, std::string_view message);

/// The error message for an index of the gather that is out of range for an axis of `extent` elements.
std::string failureOf(GatherOp op, const Extent& extent);

/// Makes a `ww.constant`. A splat or a small tensor is copied into the IR. A larger dense one is shared, and
/// stays alive as long as the context or a result of `constantValue` does.
ConstantOp createConstant(mlir::OpBuilder& builder, mlir::Location location, const Tensor& value);

/// The constant's elements, which may outlive the context. They are dense, but a splat has strides of zero.
Tensor constantValue(ConstantOp op);

bool isSplat(ConstantOp op);

}  // namespace warpweld::ww
