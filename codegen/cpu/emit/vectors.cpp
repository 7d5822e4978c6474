#include "codegen/cpu/emit/vectors.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace warpweld::cpu {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;  // NOLINT(readability-identifier-naming)
using kernel::Type;
using mlir::Value;

int64_t padded(int64_t lanes) { return static_cast<int64_t>(llvm::PowerOf2Ceil(lanes)); }
unsigned bytesOf(mlir::Type element) { return element.getIntOrFloatBitWidth() / 8; }

}  // namespace

VectorBuilder::VectorBuilder(mlir::MLIRContext* context, const Machine& machine)
    : ImplicitLocOpBuilder(mlir::UnknownLoc::get(context), context), machine_(&machine) {}

int64_t VectorBuilder::lengthOf(Value value) {
  const auto type = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return type ? type.getNumElements() : 1;
}

mlir::Type VectorBuilder::typeOf(mlir::Type element, int64_t lanes) {
  return lanes == 1 ? element : mlir::VectorType::get({padded(lanes)}, element);
}

mlir::Type VectorBuilder::elementType(Type type) {
  if (type == Type::Bool) return getI1Type();
  return type == Type::Index ? getI64Type() : storedType(type);
}

mlir::Type VectorBuilder::storedType(Type type) {
  if (type == Type::F32) return getF32Type();
  if (type == Type::F64) return getF64Type();
  return getIntegerType(bitsOf(type));
}

Value VectorBuilder::integer(mlir::Type type, int64_t value) {
  const mlir::Type element = getElementTypeOrSelf(type);
  const auto scalar = getIntegerAttr(element, llvm::APInt(64, value).trunc(element.getIntOrFloatBitWidth()));
  if (type == element) return create<arith::ConstantOp>(scalar);
  return create<arith::ConstantOp>(mlir::DenseElementsAttr::get(mlir::cast<mlir::VectorType>(type), scalar));
}

Value VectorBuilder::constant(kernel::Expr constant, mlir::Type type) {
  if (!isFloat(constant.type())) return integer(type, constant.integer());
  const auto scalar = getFloatAttr(getElementTypeOrSelf(type), constant.real());
  const auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return vector ? create<arith::ConstantOp>(mlir::DenseElementsAttr::get(vector, scalar))
                : create<arith::ConstantOp>(scalar);
}

Value VectorBuilder::step(int64_t lanes) {
  llvm::SmallVector<int32_t> values;
  for (int64_t lane = 0; lane < padded(lanes); ++lane)
    values.push_back(static_cast<int32_t>(std::min(lane, lanes - 1)));
  return create<arith::ConstantOp>(getI32VectorAttr(values));
}

Value VectorBuilder::firstLanes(int64_t count) {
  llvm::SmallVector<bool> mask(padded(count), false);
  std::fill_n(mask.begin(), count, true);
  return create<arith::ConstantOp>(getBoolVectorAttr(mask));
}

Value VectorBuilder::broadcast(Value value, int64_t lanes) {
  if (lanes == 1 || lengthOf(value) > 1) return value;
  return create<mlir::vector::BroadcastOp>(typeOf(value.getType(), lanes), value);
}

Value VectorBuilder::resize(Value value, unsigned bits) {
  const unsigned present = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  const mlir::Type type = typeOf(getIntegerType(bits), lengthOf(value));
  if (present < bits) return create<arith::ExtSIOp>(type, value);
  return present > bits ? create<arith::TruncIOp>(type, value) : value;
}

Value VectorBuilder::bitcast(mlir::Type type, Value value) {
  return type == value.getType() ? value : create<LLVM::BitcastOp>(type, value);
}

Value VectorBuilder::shuffle(Value a, Value b, llvm::ArrayRef<int64_t> mask) {
  llvm::SmallVector<int64_t> full(mask);
  full.resize(padded(std::ssize(mask)), mask.back());
  return create<mlir::vector::ShuffleOp>(a, b, full);
}

Value VectorBuilder::slice(Value vector, int64_t first, int64_t count) {
  if (first == 0 && padded(count) == lengthOf(vector)) return vector;
  return shuffle(vector, vector, llvm::to_vector(llvm::seq(first, first + count)));
}

Value VectorBuilder::concat(llvm::ArrayRef<Value> vectors) {
  if (vectors.size() == 1) return vectors.front();
  const size_t half = llvm::PowerOf2Ceil(vectors.size()) / 2;
  const Value low = concat(vectors.take_front(half));
  Value high = concat(vectors.drop_front(half));
  while (lengthOf(high) < lengthOf(low)) high = concat({high, high});
  return shuffle(low, high, llvm::to_vector(llvm::seq(2 * lengthOf(low))));
}

Value VectorBuilder::extract(Value vector, int64_t lane) {
  return create<mlir::vector::ExtractOp>(vector, lane);
}

Value VectorBuilder::fromScalars(llvm::ArrayRef<Value> scalars) {
  Value vector = create<LLVM::PoisonOp>(typeOf(scalars.front().getType(), std::ssize(scalars)));
  for (int64_t lane = 0; lane < lengthOf(vector); ++lane) {
    vector = create<mlir::vector::InsertOp>(scalars[std::min(lane, std::ssize(scalars) - 1)], vector, lane);
  }
  return vector;
}

Values VectorBuilder::transposeBlocks(llvm::ArrayRef<Value> rows) {
  const int64_t length = lengthOf(rows.front());
  auto mix = [&](Value a, Value b, std::array<int64_t, 4> pattern) {
    llvm::SmallVector<int64_t> mask;
    for (int64_t lane = 0; lane < length; ++lane)
      mask.push_back(lane / 4 * 4 + pattern[lane % 4] % 4 + pattern[lane % 4] / 4 * length);
    return shuffle(a, b, mask);
  };
  const Value low01 = mix(rows[0], rows[1], {0, 4, 1, 5});
  const Value low23 = mix(rows[2], rows[3], {0, 4, 1, 5});
  const Value high01 = mix(rows[0], rows[1], {2, 6, 3, 7});
  const Value high23 = mix(rows[2], rows[3], {2, 6, 3, 7});
  return {mix(low01, low23, {0, 1, 4, 5}), mix(low01, low23, {2, 3, 6, 7}), mix(high01, high23, {0, 1, 4, 5}),
          mix(high01, high23, {2, 3, 6, 7})};
}

Value VectorBuilder::permute(llvm::ArrayRef<Value> registers, Value indices) {
  const int64_t width = lengthOf(registers.front());
  const int64_t lanes = lengthOf(indices);
  while (lengthOf(indices) < width) indices = concat({indices, indices});
  const mlir::Type floats = typeOf(getF32Type(), width);
  const Value low = bitcast(floats, registers.front());
  const Value high = bitcast(floats, registers.back());
  auto call = [&](llvm::StringRef name, mlir::ValueRange arguments) -> Value {
    return create<LLVM::CallIntrinsicOp>(floats, getStringAttr(name), arguments).getResult(0);
  };
  const llvm::StringRef single = width == 16 ? "llvm.x86.avx512.permvar.sf.512" : "llvm.x86.avx2.permps";
  Value result;
  if (registers.size() == 1) {
    result = call(single, {low, indices});
  } else if (width == 16) {
    result = call("llvm.x86.avx512.vpermi2var.ps.512", {low, indices, high});
  } else {
    const Value isLow =
        create<arith::CmpIOp>(arith::CmpIPredicate::slt, indices, integer(indices.getType(), width));
    result = create<arith::SelectOp>(isLow, call(single, {low, indices}), call(single, {high, indices}));
  }
  return slice(bitcast(registers.front().getType(), result), 0, lanes);
}

Value VectorBuilder::offset(Value pointer, mlir::Type element, Value elements) {
  return create<LLVM::GEPOp>(pointer.getType(), element, pointer, mlir::ValueRange(elements));
}

Value VectorBuilder::offset(Value pointer, mlir::Type element, int64_t elements) {
  return elements == 0 ? pointer : offset(pointer, element, index(elements));
}

Value VectorBuilder::load(Value pointer, mlir::Type element, int64_t count, bool isVolatile) {
  const mlir::Type type = typeOf(element, count);
  if (count == padded(count)) return create<LLVM::LoadOp>(type, pointer, bytesOf(element), isVolatile);
  if (machine_->hasMasks) {
    const Value zeros = create<arith::ConstantOp>(getZeroAttr(type));
    return create<LLVM::MaskedLoadOp>(type, pointer, firstLanes(count), zeros, bytesOf(element));
  }
  const Value exact =
      create<LLVM::LoadOp>(mlir::VectorType::get({count}, element), pointer, bytesOf(element));
  return shuffle(exact, exact, llvm::to_vector(llvm::seq(count)));
}

void VectorBuilder::store(Value pointer, Value value, int64_t count) {
  const unsigned alignment = bytesOf(getElementTypeOrSelf(value));
  if (count < lengthOf(value)) {
    if (machine_->hasMasks) {
      create<LLVM::MaskedStoreOp>(slice(value, 0, count), pointer, firstLanes(count), alignment);
      return;
    }
    value = create<mlir::vector::ShuffleOp>(value, value, llvm::to_vector(llvm::seq(count)));
  }
  create<LLVM::StoreOp>(value, pointer, alignment);
}

Value VectorBuilder::gather(Value pointer, mlir::Type element, Value offsets, int64_t count) {
  const mlir::Type type = typeOf(element, count);
  const Value pointers =
      create<LLVM::GEPOp>(typeOf(pointer.getType(), count), element, pointer, mlir::ValueRange(offsets));
  const Value zeros = create<arith::ConstantOp>(getZeroAttr(type));
  return create<LLVM::masked_gather>(type, pointers, firstLanes(count), zeros, bytesOf(element));
}

Value VectorBuilder::loadPointer(Value pointer) { return create<LLVM::LoadOp>(pointer.getType(), pointer); }

Value VectorBuilder::stackSlot(mlir::Block* entry, mlir::Type type) {
  const InsertionGuard guard(*this);
  setInsertionPointToStart(entry);
  return create<LLVM::AllocaOp>(LLVM::LLVMPointerType::get(getContext()), type, index(1),
                                machine_->vectorBytes);
}

Value VectorBuilder::identity(kernel::Op combiner, Type type, int64_t lanes) {
  kernel::Context context;
  return constant(identityOf(context, combiner, type), typeOf(elementType(type), lanes));
}

Value VectorBuilder::expect(Value condition) {
  return create<LLVM::ExpectOp>(condition, integer(getI1Type(), 1));
}

Value VectorBuilder::lowerAddress(Value a, Value b) {
  return create<LLVM::SelectOp>(create<LLVM::ICmpOp>(LLVM::ICmpPredicate::ult, a, b), a, b);
}

void VectorBuilder::prefetch(Value pointer) {
  create<LLVM::Prefetch>(pointer, /*rw=*/getI32IntegerAttr(0), /*hint=*/getI32IntegerAttr(3),
                         /*cache=*/getI32IntegerAttr(1));
}

Value VectorBuilder::all(Value condition, int64_t lanes) {
  if (lengthOf(condition) == 1) return condition;
  const Value unused = create<arith::XOrIOp>(firstLanes(lanes), integer(condition.getType(), 1));
  const Value bits = bitcast(getIntegerType(lengthOf(condition)), create<arith::OrIOp>(condition, unused));
  const Value ones =
      create<arith::ConstantOp>(getIntegerAttr(bits.getType(), llvm::APInt::getAllOnes(lengthOf(condition))));
  return create<arith::CmpIOp>(arith::CmpIPredicate::eq, bits, ones);
}

}  // namespace warpweld::cpu
