
#include <llvm/IR/PatternMatch.h>
#include "codegen/cpu/emit/vectors.hpp"

namespace warpweld::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;
namespace match = llvm::PatternMatch;
using kernel::Op;
using kernel::Type;
using llvm::Value;

/// The value of a float constant, or NaN if `value` is not a constant.
llvm::APFloat constantOf(Value* value) {
  const llvm::APFloat* constant = nullptr;
  return match::match(value, match::m_APFloat(constant)) ? *constant
                                                         : llvm::APFloat::getNaN(llvm::APFloat::IEEEdouble());
}

[[noreturn]] void refuse() {
  throw Error(ErrorKind::Internal, "an op reached the CPU's emitter that has no instruction");
}

}  // namespace

/// Float Min or Max that propagates NaN. The first comparison and select are one x86 instruction, which gives
/// `a` if either side is NaN or they are equal. A second select handles a NaN in `b`.
Value* VectorBuilder::extreme(bool isMax, Value* a, Value* b) {
  // A constant `b` needs no second select. Swapping changes the result only between 0 and -0.
  if (const llvm::APFloat first = constantOf(a); !first.isNaN() && !first.isZero()) std::swap(a, b);
  Value* result = CreateSelect(isMax ? CreateFCmpOGT(b, a) : CreateFCmpOLT(b, a), b, a);
  return constantOf(b).isNaN() ? CreateSelect(CreateFCmpUNO(b, b), b, result) : result;
}

Value* VectorBuilder::applyToFloats(Op op, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (op) {
    case Op::Fma: return CreateIntrinsic(intrinsic::fma, {a->getType()}, operands);
    case Op::Abs: return CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::Neg: return CreateFNeg(a);
    case Op::Floor: return CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Ceil: return CreateUnaryIntrinsic(intrinsic::ceil, a);
    case Op::Round: return CreateUnaryIntrinsic(intrinsic::roundeven, a);
    case Op::Sqrt: return CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::Add: return CreateFAdd(a, b);
    case Op::Sub: return CreateFSub(a, b);
    case Op::Mul: return CreateFMul(a, b);
    case Op::Div: return CreateFDiv(a, b);
    case Op::Min:
    case Op::Max: return extreme(op == Op::Max, a, b);
    case Op::Equal: return CreateFCmpOEQ(a, b);
    case Op::Less: return CreateFCmpOLT(a, b);
    case Op::LessEqual: return CreateFCmpOLE(a, b);
    default: refuse();
  }
}

Value* VectorBuilder::applyToIntegers(Op op, bool isUnsigned, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (op) {
    case Op::Fma: return CreateAdd(CreateMul(a, operands[1]), b);
    case Op::Abs: return CreateBinaryIntrinsic(intrinsic::abs, a, getFalse());
    case Op::Neg: return CreateNeg(a);
    case Op::Not: return CreateNot(a);
    case Op::Add: return match::match(b, match::m_Zero()) ? a : CreateAdd(a, b);
    case Op::Sub: return CreateSub(a, b);
    case Op::Mul: return CreateMul(a, b);
    case Op::Div: return isUnsigned ? CreateUDiv(a, b) : CreateSDiv(a, b);
    case Op::Rem: return isUnsigned ? CreateURem(a, b) : CreateSRem(a, b);
    case Op::Min: return CreateBinaryIntrinsic(isUnsigned ? intrinsic::umin : intrinsic::smin, a, b);
    case Op::Max: return CreateBinaryIntrinsic(isUnsigned ? intrinsic::umax : intrinsic::smax, a, b);
    case Op::And: return CreateAnd(a, b);
    case Op::Or: return CreateOr(a, b);
    case Op::Xor: return CreateXor(a, b);
    case Op::ShiftLeft: return CreateShl(a, b);
    case Op::ShiftRight: return isUnsigned ? CreateLShr(a, b) : CreateAShr(a, b);
    case Op::Equal: return CreateICmpEQ(a, b);
    case Op::Less: return isUnsigned ? CreateICmpULT(a, b) : CreateICmpSLT(a, b);
    case Op::LessEqual: return isUnsigned ? CreateICmpULE(a, b) : CreateICmpSLE(a, b);
    default: refuse();
  }
}

Value* VectorBuilder::apply(Op op, Type type, llvm::ArrayRef<Value*> operands) {
  if (op == Op::Select) return CreateSelect(operands[0], operands[1], operands[2]);
  return isFloat(type) ? applyToFloats(op, operands) : applyToIntegers(op, isUnsigned(type), operands);
}

Value* VectorBuilder::cast(Type from, Type to, Value* value, llvm::Type* result) {
  llvm::Type* halves = typeOf(getHalfTy(), lengthOf(value));
  if (from == Type::F16) return CreateFPExt(bitcast(halves, value), result);
  if (to == Type::F16) return bitcast(result, CreateFPTrunc(value, halves));
  if (to == Type::BF16) return bitcast(result, CreateFPTrunc(value, typeOf(getBFloatTy(), lengthOf(value))));
  if (isFloat(from) && isFloat(to)) return CreateFPCast(value, result);

  // Narrow integers go through i32, for which every processor has a conversion.
  const unsigned bits = result->getScalarSizeInBits();
  llvm::Type* words = typeOf(getInt32Ty(), lengthOf(value));
  if (isFloat(from)) {
    if (bits < 32) return resize(CreateFPToSI(value, words), bits);
    return isUnsigned(to) ? CreateFPToUI(value, result) : CreateFPToSI(value, result);
  }
  const unsigned present = value->getType()->getScalarSizeInBits();
  if (!isFloat(to))
    return isUnsigned(from) && present < bits ? CreateZExt(value, result) : resize(value, bits);
  if (present < 32) return CreateSIToFP(cast(from, Type::I32, value, words), result);
  return isUnsigned(from) ? CreateUIToFP(value, result) : CreateSIToFP(value, result);
}

Value* VectorBuilder::reduceLanes(Op combiner, Type type, Value* vector, int64_t lanes) {
  while (lanes > 2) {
    const auto half = static_cast<int64_t>(llvm::PowerOf2Ceil(lanes) / 2);
    Value* low = slice(vector, 0, half);
    Value* combined = apply(combiner, type, {low, slice(vector, half, half)});
    llvm::SmallVector<int64_t> mask;
    for (int64_t lane = 0; lane < half; ++lane) mask.push_back(half + lane < lanes ? lane : half + lane);
    vector = shuffle(combined, low, mask);
    lanes = half;
  }
  return apply(combiner, type, {extract(vector, 0), extract(vector, 1)});
}

}  // namespace warpweld::cpu
