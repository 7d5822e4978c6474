#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/cpu/machine.hpp"
#include "codegen/kernel/expr.hpp"

namespace warpweld::cpu {

using Values = llvm::SmallVector<llvm::Value*, 4>;

/// A builder of LLVM IR for arithmetic, shuffles and memory accesses on scalars and vectors. A vector's
/// length is rounded up to a power of two, and the extra lanes may hold anything. F16 and BF16 are carried as
/// i16.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  VectorBuilder(llvm::LLVMContext& context, const Machine& machine);

  static int64_t lengthOf(llvm::Value* value);
  /// The vector type with that many lanes, or `element` itself for one lane.
  static llvm::Type* typeOf(llvm::Type* element, int64_t lanes);
  /// The LLVM type of an element in a register, where an Index is 64 bits wide, and in memory.
  llvm::Type* elementType(kernel::Type type);
  llvm::Type* storedType(kernel::Type type);

  llvm::Value* integer(llvm::Type* type, int64_t value);
  llvm::Value* index(int64_t value) { return integer(getInt64Ty(), value); }
  llvm::Value* constant(kernel::Expr constant, llvm::Type* type);
  /// The vector 0, 1, ..., `lanes` - 1. Extra lanes repeat the last value.
  llvm::Value* step(int64_t lanes);
  llvm::Value* broadcast(llvm::Value* value, int64_t lanes);
  /// Sign-extends or truncates.
  llvm::Value* resize(llvm::Value* value, unsigned bits);
  llvm::Value* bitcast(llvm::Type* type, llvm::Value* value) { return CreateBitCast(value, type); }

  // Arithmetic, in arithmetic.cpp. All operands have the same LLVM type, and `type` is their kernel IR type.
  llvm::Value* apply(kernel::Op op, kernel::Type type, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* cast(kernel::Type from, kernel::Type to, llvm::Value* value, llvm::Type* result);
  /// `total` plus the dot product in each lane. It is in dot_products.cpp.
  llvm::Value* dot(kernel::DotProduct product, llvm::Value* a, llvm::Value* b, llvm::Value* total);
  /// Combines the first `lanes` lanes into a scalar.
  llvm::Value* reduceLanes(kernel::Op combiner, kernel::Type type, llvm::Value* vector, int64_t lanes);
  /// The identity element of `combiner`, in every lane.
  llvm::Value* identity(kernel::Op combiner, kernel::Type type, int64_t lanes);
  /// Whether `condition` holds in all of the first `lanes` lanes.
  llvm::Value* all(llvm::Value* condition, int64_t lanes);

  /// Picks lanes of the concatenation of `a` and `b`. The mask is padded to a power of two.
  llvm::Value* shuffle(llvm::Value* a, llvm::Value* b, llvm::ArrayRef<int64_t> mask);
  llvm::Value* slice(llvm::Value* vector, int64_t first, int64_t count);
  llvm::Value* concat(llvm::ArrayRef<llvm::Value*> vectors);
  llvm::Value* extract(llvm::Value* vector, int64_t lane);
  llvm::Value* fromScalars(llvm::ArrayRef<llvm::Value*> scalars);
  /// The vectors that hold the first lane of each of `vectors`, then the second, and so on.
  Values interleave(llvm::ArrayRef<llvm::Value*> vectors);
  /// The same for two to four vectors of bytes that were narrowed from words, as one vector.
  llvm::Value* interleaveBytes(llvm::ArrayRef<llvm::Value*> vectors);
  /// A byte for each lane of `words`: those at `first`, `first + stride` and so on within each 128 bits.
  /// Widening them again costs nothing.
  llvm::Value* pickBytes(llvm::Value* words, int64_t first, int64_t stride);
  /// Transposes each 4x4 block that four vectors make.
  Values transposeBlocks(llvm::ArrayRef<llvm::Value*> rows);
  /// Lane i is lane `indices[i]` of one or two full registers of 32-bit elements. x86 only.
  llvm::Value* permute(llvm::ArrayRef<llvm::Value*> registers, llvm::Value* indices);

  llvm::Value* offset(llvm::Value* pointer, llvm::Type* element, llvm::Value* elements);
  llvm::Value* offset(llvm::Value* pointer, llvm::Type* element, int64_t elements);
  /// `load` and `store` access exactly `count` elements, never the extra lanes.
  llvm::Value* load(llvm::Value* pointer, llvm::Type* element, int64_t count, bool isVolatile = false);
  void store(llvm::Value* pointer, llvm::Value* value, int64_t count);
  /// The processor's gather, which is short code but slower than single loads.
  llvm::Value* gather(llvm::Value* pointer, llvm::Type* element, llvm::Value* offsets, int64_t count);
  llvm::Value* loadPointer(llvm::Value* pointer);
  llvm::Value* stackSlot(llvm::Type* type);
  /// The lower of two pointers.
  llvm::Value* lowerAddress(llvm::Value* a, llvm::Value* b);
  void prefetch(llvm::Value* pointer);

 private:
  llvm::Value* firstLanes(int64_t count);
  llvm::Value* applyToFloats(kernel::Op op, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* applyToIntegers(kernel::Op op, bool isUnsigned, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* extreme(bool isMax, llvm::Value* a, llvm::Value* b);

  const Machine* machine_;
};

}  // namespace warpweld::cpu
