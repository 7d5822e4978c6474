#include "codegen/cpu/emit/vectors.hpp"
#include <llvm/IR/IntrinsicsX86.h>

namespace warpweld::cpu {
namespace {

using kernel::Type;
using llvm::Value;

int64_t padded(int64_t lanes) { return static_cast<int64_t>(llvm::PowerOf2Ceil(lanes)); }
llvm::Align alignmentOf(llvm::Type* type) { return llvm::Align(type->getScalarSizeInBits() / 8); }

}  // namespace

VectorBuilder::VectorBuilder(llvm::LLVMContext& context, const Machine& machine)
    : IRBuilder(context), machine_(&machine) {}

int64_t VectorBuilder::lengthOf(Value* value) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return type != nullptr ? type->getNumElements() : 1;
}

llvm::Type* VectorBuilder::typeOf(llvm::Type* element, int64_t lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, padded(lanes));
}

llvm::Type* VectorBuilder::elementType(Type type) {
  if (type == Type::Bool) return getInt1Ty();
  return type == Type::Index ? getInt64Ty() : storedType(type);
}

llvm::Type* VectorBuilder::storedType(Type type) {
  if (type == Type::F32) return getFloatTy();
  if (type == Type::F64) return getDoubleTy();
  return getIntNTy(bitsOf(type));
}

Value* VectorBuilder::integer(llvm::Type* type, int64_t value) {
  return llvm::ConstantInt::get(type, llvm::APInt(64, value).trunc(type->getScalarSizeInBits()));
}

Value* VectorBuilder::constant(kernel::Expr constant, llvm::Type* type) {
  return isFloat(constant.type()) ? llvm::ConstantFP::get(type, constant.real())
                                  : integer(type, constant.integer());
}

Value* VectorBuilder::step(int64_t lanes) {
  llvm::SmallVector<uint32_t> values;
  for (int64_t lane = 0; lane < padded(lanes); ++lane) values.push_back(std::min(lane, lanes - 1));
  return llvm::ConstantDataVector::get(getContext(), values);
}

Value* VectorBuilder::firstLanes(int64_t count) {
  llvm::SmallVector<llvm::Constant*> mask(padded(count), getFalse());
  std::fill_n(mask.begin(), count, getTrue());
  return llvm::ConstantVector::get(mask);
}

Value* VectorBuilder::broadcast(Value* value, int64_t lanes) {
  return lanes == 1 || lengthOf(value) > 1 ? value : CreateVectorSplat(padded(lanes), value);
}

Value* VectorBuilder::resize(Value* value, unsigned bits) {
  if (auto* widened = llvm::dyn_cast<llvm::SExtInst>(value)) value = widened->getOperand(0);
  return CreateSExtOrTrunc(value, value->getType()->getWithNewBitWidth(bits));
}

Value* VectorBuilder::shuffle(Value* a, Value* b, llvm::ArrayRef<int64_t> mask) {
  llvm::SmallVector<int, 32> full(mask.begin(), mask.end());
  full.resize(padded(std::ssize(mask)), full.back());
  return CreateShuffleVector(a, b, full);
}

Value* VectorBuilder::slice(Value* vector, int64_t first, int64_t count) {
  if (first == 0 && padded(count) == lengthOf(vector)) return vector;
  return shuffle(vector, vector, llvm::to_vector(llvm::seq(first, first + count)));
}

Value* VectorBuilder::concat(llvm::ArrayRef<Value*> vectors) {
  if (vectors.size() == 1) return vectors.front();
  const size_t half = llvm::PowerOf2Ceil(vectors.size()) / 2;
  Value* low = concat(vectors.take_front(half));
  Value* high = concat(vectors.drop_front(half));
  while (lengthOf(high) < lengthOf(low)) high = concat({high, high});
  return shuffle(low, high, llvm::to_vector(llvm::seq(2 * lengthOf(low))));
}

Value* VectorBuilder::extract(Value* vector, int64_t lane) { return CreateExtractElement(vector, lane); }

Value* VectorBuilder::fromScalars(llvm::ArrayRef<Value*> scalars) {
  Value* vector = llvm::PoisonValue::get(typeOf(scalars.front()->getType(), std::ssize(scalars)));
  for (int64_t lane = 0; lane < lengthOf(vector); ++lane) {
    vector = CreateInsertElement(vector, scalars[std::min(lane, std::ssize(scalars) - 1)], lane);
  }
  return vector;
}

Values VectorBuilder::interleave(llvm::ArrayRef<Value*> vectors) {
  const int64_t length = lengthOf(vectors.front());
  const auto count = std::ssize(vectors);
  const auto maskOf = [&](int64_t ways, int64_t part) {
    llvm::SmallVector<int64_t> mask;
    for (int64_t i = part * length; i < (part + 1) * length; ++i)
      mask.push_back(i % ways * length + i / ways);
    return mask;
  };
  Values result;
  // One shuffle of many vectors takes a step for each. Zipping their halves takes a step for each doubling.
  if (count <= 2 || count % 2 != 0) {
    Value* all = concat(vectors);
    for (int64_t part = 0; part < count; ++part) result.push_back(shuffle(all, all, maskOf(count, part)));
    return result;
  }
  Values even;
  Values odd;
  for (int64_t i = 0; i < count; ++i) (i % 2 == 0 ? even : odd).push_back(vectors[i]);
  for (const auto [a, b] : llvm::zip_equal(interleave(even), interleave(odd)))
    result.append({shuffle(a, b, maskOf(2, 0)), shuffle(a, b, maskOf(2, 1))});
  return result;
}

Value* VectorBuilder::interleaveBytes(llvm::ArrayRef<Value*> vectors) {
  const int64_t lanes = lengthOf(vectors.front());
  const auto count = std::ssize(vectors);
  Value* words = nullptr;
  for (const auto [place, bytes] : llvm::enumerate(vectors)) {
    Value* part = CreateShl(CreateZExt(bytes, typeOf(getInt32Ty(), lanes)), 8 * place);
    words = words != nullptr ? CreateOr(words, part) : part;
  }
  Value* all = bitcast(typeOf(getInt8Ty(), 4 * lanes), words);
  // The gaps are closed within each 128 bits, and then between them by moving whole words.
  llvm::SmallVector<int64_t> inBlocks;
  for (int64_t byte = 0; byte < 4 * lanes; ++byte) {
    const int64_t place = byte % 16;
    inBlocks.push_back(place < 4 * count ? byte - place + place / count * 4 + place % count
                                         : llvm::PoisonMaskElem);
  }
  words = bitcast(words->getType(), shuffle(all, all, inBlocks));
  llvm::SmallVector<int64_t> between;
  for (int64_t word = 0; word < lanes / 4 * count; ++word) between.push_back(word / count * 4 + word % count);
  words = shuffle(words, words, between);
  return bitcast(typeOf(getInt8Ty(), 4 * lengthOf(words)), words);
}

Value* VectorBuilder::pickBytes(Value* words, int64_t first, int64_t stride) {
  const int64_t lanes = lengthOf(words);
  Value* bytes = bitcast(typeOf(getInt8Ty(), 4 * lanes), words);
  llvm::SmallVector<int64_t> mask(4 * lanes, 4 * lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) mask[4 * lane] = lane / 4 * 16 + lane % 4 * stride + first;
  Value* wide = shuffle(bytes, llvm::Constant::getNullValue(bytes->getType()), mask);
  return CreateTrunc(bitcast(typeOf(getInt32Ty(), lanes), wide), typeOf(getInt8Ty(), lanes));
}

Values VectorBuilder::transposeBlocks(llvm::ArrayRef<Value*> rows) {
  const int64_t length = lengthOf(rows.front());
  auto mix = [&](Value* a, Value* b, std::array<int64_t, 4> pattern) {
    llvm::SmallVector<int64_t> mask;
    for (int64_t lane = 0; lane < length; ++lane)
      mask.push_back(lane / 4 * 4 + pattern[lane % 4] % 4 + pattern[lane % 4] / 4 * length);
    return shuffle(a, b, mask);
  };
  Value* low01 = mix(rows[0], rows[1], {0, 4, 1, 5});
  Value* low23 = mix(rows[2], rows[3], {0, 4, 1, 5});
  Value* high01 = mix(rows[0], rows[1], {2, 6, 3, 7});
  Value* high23 = mix(rows[2], rows[3], {2, 6, 3, 7});
  return {mix(low01, low23, {0, 1, 4, 5}), mix(low01, low23, {2, 3, 6, 7}), mix(high01, high23, {0, 1, 4, 5}),
          mix(high01, high23, {2, 3, 6, 7})};
}

Value* VectorBuilder::permute(llvm::ArrayRef<Value*> registers, Value* indices) {
  const int64_t width = lengthOf(registers.front());
  const int64_t lanes = lengthOf(indices);
  while (lengthOf(indices) < width) indices = concat({indices, indices});
  llvm::Type* floats = typeOf(getFloatTy(), width);
  Value* low = bitcast(floats, registers.front());
  Value* high = bitcast(floats, registers.back());
  const auto single =
      width == 16 ? llvm::Intrinsic::x86_avx512_permvar_sf_512 : llvm::Intrinsic::x86_avx2_permps;
  Value* result = nullptr;
  if (registers.size() == 1) {
    result = CreateIntrinsic(single, {low, indices});
  } else if (width == 16) {
    result = CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_ps_512, {low, indices, high});
  } else {
    Value* isLow = CreateICmpSLT(indices, integer(indices->getType(), width));
    Value* fromLow = CreateIntrinsic(single, {low, indices});
    result = CreateSelect(isLow, fromLow, CreateIntrinsic(single, {high, indices}));
  }
  return slice(bitcast(registers.front()->getType(), result), 0, lanes);
}

Value* VectorBuilder::offset(Value* pointer, llvm::Type* element, Value* elements) {
  return CreateGEP(element, pointer, elements);
}

Value* VectorBuilder::offset(Value* pointer, llvm::Type* element, int64_t elements) {
  return elements == 0 ? pointer : offset(pointer, element, index(elements));
}

Value* VectorBuilder::load(Value* pointer, llvm::Type* element, int64_t count, bool isVolatile) {
  llvm::Type* type = typeOf(element, count);
  if (count == padded(count)) return CreateAlignedLoad(type, pointer, alignmentOf(type), isVolatile);
  if (machine_->hasMasks)
    return CreateMaskedLoad(type, pointer, alignmentOf(type), firstLanes(count),
                            llvm::Constant::getNullValue(type));
  Value* exact = CreateAlignedLoad(llvm::FixedVectorType::get(element, count), pointer, alignmentOf(type));
  return shuffle(exact, exact, llvm::to_vector(llvm::seq(count)));
}

void VectorBuilder::store(Value* pointer, Value* value, int64_t count) {
  const llvm::Align alignment = alignmentOf(value->getType());
  if (count < lengthOf(value)) {
    if (machine_->hasMasks) {
      CreateMaskedStore(slice(value, 0, count), pointer, alignment, firstLanes(count));
      return;
    }
    value = CreateShuffleVector(value, llvm::to_vector(llvm::seq(static_cast<int>(count))));
  }
  CreateAlignedStore(value, pointer, alignment);
}

Value* VectorBuilder::gather(Value* pointer, llvm::Type* element, Value* offsets, int64_t count) {
  llvm::Type* type = typeOf(element, count);
  return CreateMaskedGather(type, CreateGEP(element, pointer, offsets), alignmentOf(type), firstLanes(count),
                            llvm::Constant::getNullValue(type));
}

Value* VectorBuilder::loadPointer(Value* pointer) { return CreateLoad(getPtrTy(), pointer); }

Value* VectorBuilder::stackSlot(llvm::Type* type) {
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  return new llvm::AllocaInst(type, 0, nullptr, llvm::Align(machine_->vectorBytes), "", entry.begin());
}

Value* VectorBuilder::identity(kernel::Op combiner, Type type, int64_t lanes) {
  kernel::Context context;
  return constant(identityOf(context, combiner, type), typeOf(elementType(type), lanes));
}

Value* VectorBuilder::lowerAddress(Value* a, Value* b) { return CreateSelect(CreateICmpULT(a, b), a, b); }

void VectorBuilder::prefetch(Value* pointer) {
  // For reading, into every level, and of data.
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()}, {pointer, getInt32(0), getInt32(3), getInt32(1)});
}

Value* VectorBuilder::all(Value* condition, int64_t lanes) {
  if (lengthOf(condition) == 1) return condition;
  Value* bits = bitcast(getIntNTy(lengthOf(condition)), CreateOr(condition, CreateNot(firstLanes(lanes))));
  return CreateICmpEQ(bits, llvm::Constant::getAllOnesValue(bits->getType()));
}

}  // namespace warpweld::cpu
