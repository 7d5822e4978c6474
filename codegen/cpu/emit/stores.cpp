#include <llvm/ADT/MapVector.h>

#include "codegen/cpu/emit/function.hpp"

namespace warpweld::cpu {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;

Value* FunctionEmitter::storedValue(Expr value, int64_t lanes) {
  Value* plain = operandOf(value, lanes, 32);
  return value.type() == Type::Bool
             ? builder_.cast(Type::Bool, Type::U8, plain, VectorBuilder::typeOf(builder_.getInt8Ty(), lanes))
             : plain;
}

void FunctionEmitter::emitStores(llvm::ArrayRef<kernel::Store> stores) {
  if (stores.empty()) return;
  reductions_ =
      reductionsIn(llvm::map_to_vector(stores, [](const kernel::Store& store) { return store.value; }));
  struct Family {
    int buffer;
    LaneIndex index;
    std::map<int64_t, Expr> values;
  };
  llvm::MapVector<Scopes::Key, Family, std::map<Scopes::Key, unsigned>> scattered;
  for (const kernel::Store& store : stores) {
    LaneIndex index = analyzeLanes(store.index, store.value.type(), *kernel_, *machine_);
    if (index.kind == LaneIndex::Kind::Scalar || index.kind == LaneIndex::Kind::Contiguous) {
      if (index.lanes > 1) index.uniform.constant += index.offsets[0];
      Value* value = storedValue(store.value, index.lanes);
      builder_.store(addressOf(store.buffer, index.uniform), value, index.lanes);
    } else {
      const int64_t constant = std::exchange(index.uniform.constant, 0);
      scattered.try_emplace(familyOf(store.buffer, store.index), Family{store.buffer, index})
          .first->second.values[constant] = store.value;
    }
  }
  for (const auto& [key, family] : scattered) storeFamily(family.buffer, family.index, family.values);
}

/// Emits non-contiguous stores whose indices differ only by the constants that are the keys of `values`.
/// Stores that fill the gaps between each other's lanes are interleaved into whole vectors. Otherwise each
/// lane is stored separately, four adjacent elements at a time where possible.
void FunctionEmitter::storeFamily(int buffer, const LaneIndex& index, const std::map<int64_t, Expr>& values) {
  llvm::Type* element = builder_.storedType(kernel_->buffers[buffer].type);
  Value* base = addressOf(buffer, index.uniform);
  for (auto next = values.begin(); next != values.end();) {
    const int64_t first = next->first;
    int64_t count = 1;
    while (values.contains(first + count)) ++count;
    const bool interleaves = index.stride > 1 && index.stride <= std::min(count, maxInterleave);
    count = interleaves ? index.stride : count >= 4 && index.lanes > 2 ? 4 : 1;
    Values vectors;
    for (int64_t i = 0; i < count; ++i) vectors.push_back(storedValue(next++->second, index.lanes));
    const int64_t length = VectorBuilder::lengthOf(vectors.front());

    if (interleaves && element->isIntegerTy(8) && count <= 4 && length >= 4 &&
        length <= machine_->vectorBytes / 4) {
      builder_.store(builder_.offset(base, element, first + index.offsets[0]),
                     builder_.interleaveBytes(vectors), count * index.lanes);
      continue;
    }
    if (interleaves) {
      const Values parts = builder_.interleave(vectors);
      for (int64_t start = 0; start < count * index.lanes; start += length) {
        const int64_t used = std::min(length, count * index.lanes - start);
        Value* part = parts[start / length];
        builder_.store(builder_.offset(base, element, first + index.offsets[0] + start),
                       used == 1 ? builder_.extract(part, 0) : builder_.slice(part, 0, used), used);
      }
      continue;
    }
    if (count == 4) vectors = builder_.transposeBlocks(vectors);
    const auto offsetOf = laneOffsets(index);
    for (int64_t lane = 0; lane < index.lanes; ++lane) {
      Value* part = count == 4 ? builder_.slice(vectors[lane % 4], lane / 4 * 4, 4)
                               : builder_.extract(vectors[0], lane);
      builder_.store(builder_.offset(builder_.offset(base, element, offsetOf(lane)), element, first), part,
                     count);
    }
  }
}

}  // namespace warpweld::cpu
