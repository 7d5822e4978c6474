#include "compiler/ir/graph.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/AsmState.h>
#include <mlir/IR/BuiltinDialect.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include <cstring>
#include <format>
#include <map>
#include <mutex>
#include <ranges>

#include "compiler/ir/data_sizes.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::ww {
namespace {

/// A constant with more elements is a resource blob, not a dense attribute.
constexpr int64_t maxInlineElements = 64;

/// Keeps alive the tensors that MLIR's resource blobs point to. They are indexed by address, so that
/// `constantValue` can share a blob's memory instead of copying it.
class WeightStore {
 public:
  static WeightStore& get() {
    static auto* store = new WeightStore;  // Never destroyed: a static context may outlive it otherwise.
    return *store;
  }

  mlir::AsmResourceBlob lend(const Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    auto entry = tensors_.emplace(tensor.rawData(), tensor);
    const llvm::ArrayRef bytes(static_cast<const char*>(tensor.rawData()),
                               tensor.size() * warpweld::sizeOf(tensor.type()));
    return mlir::UnmanagedAsmResourceBlob::allocateWithAlign(bytes, warpweld::sizeOf(tensor.type()),
                                                             [this, entry](void*, size_t, size_t) {
                                                               const std::scoped_lock release(mutex_);
                                                               tensors_.erase(entry);
                                                             });
  }

  /// The tensor that owns `data`, or null if `data` did not come from `lend`.
  std::shared_ptr<Tensor> ownerOf(const void* data) {
    const std::scoped_lock lock(mutex_);
    auto entry = tensors_.find(data);
    return entry == tensors_.end() ? nullptr : std::make_shared<Tensor>(entry->second);
  }

 private:
  std::mutex mutex_;
  std::multimap<const void*, Tensor> tensors_;
};

mlir::Type elementType(mlir::MLIRContext* context, DataType type) {
  switch (type) {
    case DataType::Bool: return mlir::IntegerType::get(context, 1);
    case DataType::F16: return mlir::Float16Type::get(context);
    case DataType::BF16: return mlir::BFloat16Type::get(context);
    case DataType::F32: return mlir::Float32Type::get(context);
    case DataType::F64: return mlir::Float64Type::get(context);
    default:
      return mlir::IntegerType::get(
          context, 8 * warpweld::sizeOf(type),
          isUnsigned(type) ? mlir::IntegerType::Unsigned : mlir::IntegerType::Signless);
  }
}

void collectNames(mlir::Location location, llvm::SetVector<llvm::StringRef>& names) {
  if (auto named = mlir::dyn_cast<mlir::NameLoc>(location)) names.insert(named.getName().getValue());
  if (auto fused = mlir::dyn_cast<mlir::FusedLoc>(location)) {
    for (const mlir::Location part : fused.getLocations()) collectNames(part, names);
  }
}

/// Finds an unused name among "weights_0", "weights_1", ... by binary search. MLIR would try each in turn.
std::string freeBlobName(mlir::MLIRContext* context) {
  const auto& blobs = mlir::DenseResourceElementsHandle::getManagerInterface(context).getBlobManager();
  const auto nameOf = [](uint32_t number) { return "weights_" + std::to_string(number); };
  return nameOf(*std::ranges::partition_point(std::views::iota(0U, 1U << 24U), [&](uint32_t number) {
    return blobs.lookup(nameOf(number)) != nullptr;
  }));
}

/// `value` as a dense tensor, or as one scalar if all its elements are equal.
Tensor withoutRepeats(const Tensor& value) {
  if (value.size() == 0) return value.dense();
  Shape distinct = value.shape();
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    if (value.strides()[axis] == 0) distinct[axis] = 1;
  }
  const Tensor once = value.strided(distinct, value.strides()).dense();
  const auto* bytes = static_cast<const char*>(once.rawData());
  const size_t width = warpweld::sizeOf(value.type());
  if (std::memcmp(bytes, bytes + width, (once.size() - 1) * width) == 0) return once.strided({}, {});
  return once.size() == value.size() ? once : value.dense();
}

}  // namespace

std::unique_ptr<mlir::MLIRContext> createContext() {
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->loadDialect<WWDialect, mlir::func::FuncDialect>();
  return context;
}

mlir::func::FuncOp mainFunction(mlir::ModuleOp module) {
  return module.lookupSymbol<mlir::func::FuncOp>("main");
}

mlir::func::FuncOp bodyOf(LoopOp loop) {
  return loop->getParentOfType<mlir::ModuleOp>().lookupSymbol<mlir::func::FuncOp>(loop.getBodyAttr());
}

bool isOpaque(mlir::Operation* op) {
  return op->hasTrait<Opaque>() || (mlir::isa<ConcatOp>(op) && !operandsVanishWith(op, op->getResult(0)));
}

mlir::Operation* opaqueIn(FusionOp fusion) {
  mlir::Operation* first = &fusion.getBody()->front();
  return isOpaque(first) ? first : nullptr;
}

mlir::RankedTensorType tensorType(mlir::MLIRContext* context, DataType type, const Extents& extents) {
  return mlir::RankedTensorType::get(constantOffsets(extents), elementType(context, type),
                                     extents.isConstant() ? nullptr : extentsAttribute(context, extents));
}

DataType dataType(mlir::Value value) {
  const mlir::Type type = mlir::cast<mlir::RankedTensorType>(value.getType()).getElementType();
  if (type.isF32()) return DataType::F32;
  if (type.isF64()) return DataType::F64;
  if (type.isF16()) return DataType::F16;
  if (type.isBF16()) return DataType::BF16;
  if (type.isInteger(1)) return DataType::Bool;
  const DataType narrowest = type.isUnsignedInteger() ? DataType::U8 : DataType::I8;
  return static_cast<DataType>(static_cast<unsigned>(narrowest) +
                               llvm::Log2_32(type.getIntOrFloatBitWidth() / 8));
}

size_t rankOf(mlir::Value value) { return mlir::cast<mlir::RankedTensorType>(value.getType()).getRank(); }

Extents extentsOf(mlir::Value value) {
  const auto type = mlir::cast<mlir::RankedTensorType>(value.getType());
  return type.getEncoding() ? extentsIn(type.getEncoding())
                            : Extents(type.getShape().begin(), type.getShape().end());
}

Extent countOf(mlir::Value value) {
  const auto type = mlir::cast<mlir::RankedTensorType>(value.getType());
  return type.getEncoding() ? extentsOf(value).product() : type.getNumElements();
}

bool isEmpty(mlir::Value value) {
  return llvm::is_contained(mlir::cast<mlir::RankedTensorType>(value.getType()).getShape(), 0);
}

llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) {
  const auto type = mlir::cast<mlir::RankedTensorType>(value.getType());
  if (!type.getEncoding()) return type.getShape();
  // The context keeps the numbers alive.
  return mlir::DenseI64ArrayAttr::get(value.getContext(), extentsOf(value).fixed()).asArrayRef();
}

int64_t sizeOf(mlir::Value value) { return countOf(value).fixed(); }

int64_t bytesOf(mlir::Value value) {
  return sizeOf(value) * static_cast<int64_t>(warpweld::sizeOf(dataType(value)));
}

Extents layoutOf(mlir::Value value) {
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    mlir::Operation* parent = argument.getOwner()->getParentOp();
    if (mlir::isa<FusionOp>(parent)) return layoutOf(parent->getOperand(argument.getArgNumber()));
    const mlir::Attribute strides =
        mlir::cast<mlir::func::FuncOp>(parent).getArgAttr(argument.getArgNumber(), stridesAttribute);
    if (strides) return extentsIn(strides);
  } else if (auto placed = value.getDefiningOp()->getAttrOfType<mlir::ArrayAttr>(stridesAttribute)) {
    return extentsIn(placed[mlir::cast<mlir::OpResult>(value).getResultNumber()]);
  } else if (auto fusion = value.getDefiningOp<FusionOp>(); fusion && fusion.getOrderAttr()) {
    const mlir::Attribute order = fusion.getOrderAttr()[mlir::cast<mlir::OpResult>(value).getResultNumber()];
    return stridesFor(extentsOf(value), mlir::cast<mlir::DenseI64ArrayAttr>(order).asArrayRef());
  } else if (auto constant = value.getDefiningOp<ConstantOp>(); constant && isSplat(constant)) {
    return Extents(rankOf(value));
  }
  return stridesFor(extentsOf(value));
}

Shape stridesOf(mlir::Value value) { return layoutOf(value).fixed(); }

mlir::Location nodeLocation(mlir::MLIRContext* context, llvm::StringRef name) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, name));
}

std::vector<std::string> nodeNames(mlir::Operation* op) {
  llvm::SetVector<llvm::StringRef> names;
  op->walk([&](mlir::Operation* inner) {
    if (inner == op || !mlir::isa<ConstantOp>(inner)) collectNames(inner->getLoc(), names);
  });
  return {names.begin(), names.end()};
}

std::string aboutNode(mlir::Location location, std::string_view message) {
  llvm::SetVector<llvm::StringRef> names;
  collectNames(location, names);
  return std::format("node \"{}\": {}", names.empty() ? "" : names.front().str(), message);
}

std::string failureOf(GatherOp op, const Extent& extent) {
  if (op.getFailure()) return aboutNode(op.getLoc(), *op.getFailure());
  const std::string axis = extent.dependsOnData() ? "its axis" : "an axis of length " + extent.text();
  return aboutNode(op.getLoc(), "an index is out of range for " + axis);
}

ConstantOp createConstant(mlir::OpBuilder& builder, mlir::Location location, const Tensor& value) {
  const auto type = tensorType(builder.getContext(), value.type(), value.shape());
  const Tensor stored = withoutRepeats(value);
  const auto count = static_cast<size_t>(stored.size());
  mlir::ElementsAttr elements;
  if (stored.size() > maxInlineElements) {
    elements = mlir::DenseResourceElementsAttr::get(type, freeBlobName(builder.getContext()),
                                                    WeightStore::get().lend(stored));
  } else if (value.type() == DataType::Bool) {
    elements = mlir::DenseElementsAttr::get(type, llvm::ArrayRef(stored.data<bool>(), count));
  } else {
    elements = mlir::DenseElementsAttr::getFromRawBuffer(
        type, {static_cast<const char*>(stored.rawData()), count * warpweld::sizeOf(value.type())});
  }
  return builder.create<ConstantOp>(location, type, elements);
}

Tensor constantValue(ConstantOp op) {
  const DataType type = dataType(op);
  const Shape shape = shapeOf(op).vec();
  llvm::ArrayRef<char> bytes;
  llvm::SmallVector<char> bools;
  if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(op.getValue())) {
    bytes = resource.getData();
    const void* data = bytes.data();
    if (auto owner = WeightStore::get().ownerOf(data)) return Tensor::view(type, data, shape, {}, owner);
  } else if (auto dense = mlir::cast<mlir::DenseElementsAttr>(op.getValue()); type == DataType::Bool) {
    for (int64_t i = 0; i < (isSplat(op) ? 1 : dense.size()); ++i)
      bools.push_back(dense.getValues<bool>()[i] ? 1 : 0);
    bytes = bools;
  } else {
    bytes = dense.getRawData();
  }
  const Tensor copy = Tensor::allocate(type, isSplat(op) ? Shape() : shape);
  if (copy.size() > 0) std::memcpy(copy.mutableRawData(), bytes.data(), copy.size() * warpweld::sizeOf(type));
  return isSplat(op) ? copy.strided(shape, Shape(shape.size())) : copy;
}

bool isSplat(ConstantOp op) {
  auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  return dense && dense.isSplat() && !dense.empty();
}

}  // namespace warpweld::ww
