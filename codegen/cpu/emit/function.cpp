#include "codegen/cpu/emit/function.hpp"

#include <llvm/Support/SaveAndRestore.h>

#include "codegen/cpu/emitter.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;
using Kind = Scopes::Kind;

/// The width of an Index in a register. A vector uses 32 bits if its range leaves room for the offset that
/// `computeDivision` adds.
unsigned indexBits(Expr index) {
  constexpr int64_t limit = int64_t{1} << 30;
  return laneOf(index) && index.range().low > -limit && index.range().high < limit ? 32 : 64;
}

}  // namespace

void FunctionEmitter::emit(llvm::Module& module, const std::string& name, const Nest& nest,
                           const Signature& signature) {
  llvm::Type* pointer = builder_.getPtrTy();
  llvm::Type* number = builder_.getInt64Ty();
  llvm::Function* function = llvm::Function::Create(
      llvm::FunctionType::get(builder_.getVoidTy(), {pointer, number, number, pointer}, false),
      llvm::Function::ExternalLinkage, name, module);
  builder_.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  builder_.SetInsertPoint(builder_.CreateRetVoid());
  for (const auto [position, buffer] : llvm::enumerate(signature.buffers)) {
    Value* slot = builder_.offset(function->getArg(0), number, static_cast<int64_t>(position));
    buffers_[buffer] = builder_.loadPointer(slot);
  }
  for (const auto& [buffer, offset] : signature.scratchOffsets) {
    Value* scratch = function->getArg(3);
    buffers_[buffer] =
        offset == 0 ? scratch : builder_.offset(scratch, builder_.getInt8Ty(), loadScalar(offset));
  }
  for (const Expr node : kernel::reachable(rootsOf(nest.body))) {
    if (node.op() != Op::Load) continue;
    families_[familyOf(static_cast<int>(node.integer()), node.operands())].insert(
        kernel::Sum(node.operand(0)).constant);
  }

  emitLoop(nest.task.isConstant() ? Expr() : nest.task,
           {.begin = function->getArg(1), .end = function->getArg(2), .mayBeEmpty = true}, {},
           [&](const Values&) {
             emitBlock(nest.body);
             return Values();
           });
}

void FunctionEmitter::emitBlock(const Block& block) {
  std::vector<kernel::Store> stores;
  for (const Statement& statement : block) {
    if (statement.kind == Statement::Kind::Store) {
      stores.push_back(statement.store);
      continue;
    }
    emitStores(std::exchange(stores, {}));
    if (statement.kind == Statement::Kind::Loop) {
      emitLoops(statement.head, {}, [&](const Values&) {
        emitBlock(statement.body);
        return Values();
      });
    } else {
      emitBranch(valueOf(statement.head), /*isRare=*/false, [&] { emitBlock(statement.body); });
    }
  }
  emitStores(stores);
}

llvm::Type* FunctionEmitter::typeOf(Expr expr) {
  llvm::Type* element =
      expr.type() == Type::Index ? builder_.getIntNTy(indexBits(expr)) : builder_.elementType(expr.type());
  return VectorBuilder::typeOf(element, lanesOf(expr));
}

Value* FunctionEmitter::valueOf(Expr expr) {
  return scopes_.memoize(scopes_.levelOf(expr), Scopes::key(Kind::Node, expr.id()),
                         [&] { return Values{compute(expr)}; })[0];
}

Value* FunctionEmitter::operandOf(Expr expr, int64_t lanes, unsigned bits) {
  if (expr.type() != Type::Index) bits = 0;
  if (bits == 0 && lanesOf(expr) == lanes) return valueOf(expr);
  return scopes_.memoize(
      scopes_.levelOf(expr), Scopes::key(Kind::Operand, {expr.id(), lanes, bits}), [&]() -> Values {
        llvm::Type* element = bits > 0 ? builder_.getIntNTy(bits) : builder_.elementType(expr.type());
        if (expr.isConstant()) return {builder_.constant(expr, VectorBuilder::typeOf(element, lanes))};
        if (expr.op() == Op::Less && expr.operand(0).type() == Type::I32 && !laneOf(expr)) {
          // Comparing broadcast operands saves moving the result between the kinds of registers.
          return {builder_.apply(Op::Less, Type::I32,
                                 {operandOf(expr.operand(0), lanes), operandOf(expr.operand(1), lanes)})};
        }
        if (expr.type() == Type::Bool && !laneOf(expr) && !machine_->hasMasks) {
          // Without mask registers, a condition is best broadcast at the width of the values that it selects.
          Value* wide = builder_.broadcast(builder_.resize(valueOf(expr), 32), lanes);
          return {builder_.apply(Op::Less, Type::I32, {wide, builder_.integer(wide->getType(), 0)})};
        }
        return {builder_.broadcast(bits > 0 ? builder_.resize(valueOf(expr), bits) : valueOf(expr), lanes)};
      })[0];
}

Value* FunctionEmitter::loadScalar(const Extent& extent) {
  if (extent.isConstant()) return builder_.index(extent.fixed());
  llvm::Type* number = builder_.getInt64Ty();
  const int64_t slot = kernel_->context->findScalar(extent).integer();
  return builder_.load(builder_.offset(buffers_.at(kernel_->scalarsBuffer()), number, slot), number, 1);
}

Value* FunctionEmitter::compute(Expr expr) {
  switch (expr.op()) {
    case Op::Constant: return builder_.constant(expr, typeOf(expr));
    case Op::Variable:
      if (!expr.isLane())
        throw Error(ErrorKind::Internal,
                    "a CPU schedule uses the variable " + expr.name() + " outside its loop");
      return builder_.step(expr.extent());
    case Op::Scalar: return loadScalar(expr.scalar());
    case Op::Affine: {
      const kernel::Sum sum(expr);
      Value* terms = sumOf(sum.terms, typeOf(expr));
      return sum.constant == 0 ? terms
                               : builder_.apply(Op::Add, Type::Index,
                                                {terms, builder_.integer(terms->getType(), sum.constant)});
    }
    case Op::FloorDiv:
    case Op::FloorMod: return computeDivision(expr);
    case Op::Load: return computeLoad(expr);
    case Op::Reduce: return computeReductions(expr);
    case Op::Dot: return accumulate(Op::Add, builder_.identity(Op::Add, expr.type(), lanesOf(expr)), expr);
    case Op::Likely: return computeLikely(expr);
    case Op::Check: {
      Value* value = operandOf(expr.operand(0), lanesOf(expr), indexBits(expr));
      return unless(expr.operand(1), value, [&] {
        builder_.store(buffers_.at(kernel_->statusBuffer()),
                       builder_.integer(builder_.getInt32Ty(), expr.integer()), 1);
        return value;
      });
    }
    case Op::Prefetch:
      emitPrefetch(static_cast<int>(expr.integer()), expr.operand(1));
      return operandOf(expr.operand(0), lanesOf(expr), indexBits(expr));
    case Op::Cast:
      return builder_.cast(expr.operand(0).type(), expr.type(), valueOf(expr.operand(0)), typeOf(expr));
    case Op::Bitcast: return builder_.bitcast(typeOf(expr), valueOf(expr.operand(0)));
    case Op::Div:
    case Op::Rem: return expr.type() == Type::Index ? computeSymbolicDivision(expr) : computeArithmetic(expr);
    default: return computeArithmetic(expr);
  }
}

Value* FunctionEmitter::computeArithmetic(Expr expr) {
  const int64_t lanes = lanesOf(expr);
  unsigned bits = lanes > 1 ? 32 : 64;
  for (const Expr part : llvm::concat<const Expr>(expr.operands(), llvm::ArrayRef(expr))) {
    if (part.type() == Type::Index && std::max(-part.range().low, part.range().high) >= 1 << 30) bits = 64;
  }
  // Vectors first: a scalar's broadcast then stays next to its use.
  for (const Expr operand : expr.operands()) {
    if (laneOf(operand)) valueOf(operand);
  }
  Values operands;
  for (const Expr operand : expr.operands()) operands.push_back(operandOf(operand, lanes, bits));
  Value* result = builder_.apply(expr.op(), expr.operands().back().type(), operands);
  return expr.type() == Type::Index ? builder_.resize(result, indexBits(expr)) : result;
}

/// Emits FloorDiv or FloorMod as an unsigned division, after adding a multiple of the divisor that makes the
/// dividend non-negative.
Value* FunctionEmitter::computeDivision(Expr expr) {
  const Expr dividend = expr.operand(0);
  const int64_t divisor = expr.integer();
  const int64_t shift = std::max<int64_t>(-floorDiv(dividend.range().low, divisor), 0);
  Value* value = operandOf(dividend, lanesOf(expr), divisor < 1 << 30 ? indexBits(dividend) : 64);
  auto with = [&](Op op, int64_t number) {
    value = builder_.apply(op, Type::U64, {value, builder_.integer(value->getType(), number)});
  };
  if (shift > 0) with(Op::Add, shift * divisor);
  with(expr.op() == Op::FloorDiv ? Op::Div : Op::Rem, divisor);
  if (shift > 0 && expr.op() == Op::FloorDiv) with(Op::Sub, shift);
  return builder_.resize(value, indexBits(expr));
}

/// Processors have no vector division of integers, so a vector is divided in f64. That is exact, since both
/// sides are below 2^31.
Value* FunctionEmitter::computeSymbolicDivision(Expr expr) {
  const int64_t lanes = lanesOf(expr);
  Value* dividend = operandOf(expr.operand(0), lanes, lanes > 1 ? 32 : 64);
  Value* divisor = operandOf(expr.operand(1), lanes, lanes > 1 ? 32 : 64);
  Value* quotient = scopes_.memoize(
      scopes_.levelOf(expr), Scopes::key(Kind::Quotient, {expr.operand(0).id(), expr.operand(1).id()}),
      [&]() -> Values {
        if (lanes == 1) return {builder_.apply(Op::Div, Type::U64, {dividend, divisor})};
        llvm::Type* reals = VectorBuilder::typeOf(builder_.getDoubleTy(), lanes);
        Value* ratio = builder_.apply(Op::Div, Type::F64,
                                      {builder_.cast(Type::I32, Type::F64, dividend, reals),
                                       builder_.cast(Type::I32, Type::F64, divisor, reals)});
        return {builder_.cast(Type::F64, Type::I32, ratio, dividend->getType())};
      })[0];
  if (expr.op() == Op::Div) return quotient;
  return builder_.apply(Op::Sub, Type::Index,
                        {dividend, builder_.apply(Op::Mul, Type::Index, {quotient, divisor})});
}

Value* FunctionEmitter::computeLikely(Expr expr) {
  auto side = [&](size_t i) { return operandOf(expr.operand(i), lanesOf(expr), indexBits(expr)); };
  return unless(expr.operand(0), side(1), [&] {
    const llvm::SaveAndRestore cold(isCold_, true);
    const llvm::SaveAndRestore own(reductions_, reductionsIn(expr.operand(2)));
    return side(2);
  });
}

FunctionEmitter::Terms FunctionEmitter::outermostFirst(Terms terms) const {
  llvm::stable_sort(terms, [&](const auto& a, const auto& b) {
    return scopes_.levelOf(a.value) < scopes_.levelOf(b.value);
  });
  return terms;
}

Scopes::Key FunctionEmitter::keyOf(Kind kind, llvm::ArrayRef<int64_t> numbers, const Terms& terms) {
  Scopes::Key key = Scopes::key(kind, numbers);
  for (const auto [value, coefficient] : terms) key.append({value.id(), coefficient});
  return key;
}

Value* FunctionEmitter::sumOf(Terms terms, llvm::Type* type) {
  terms = outermostFirst(std::move(terms));
  const unsigned bits = type->getScalarSizeInBits();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  const int64_t length = vector != nullptr ? vector->getNumElements() : 1;
  const auto [last, coefficient] = terms.back();
  return scopes_.memoize(scopes_.levelOf(last), keyOf(Kind::Sum, {length, bits}, terms), [&]() -> Values {
    Value* part = operandOf(last, lanesOf(last), bits);
    if (coefficient != 1)
      part = builder_.apply(Op::Mul, Type::Index, {part, builder_.integer(part->getType(), coefficient)});
    part = builder_.broadcast(part, length);
    terms.pop_back();
    return {terms.empty() ? part : builder_.apply(Op::Add, Type::Index, {sumOf(terms, type), part})};
  })[0];
}

}  // namespace warpweld::cpu
