// Addresses, prefetches, and the loads whose lanes lie close together.

#include "codegen/cpu/emit/function.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;
using Kind = Scopes::Kind;

}  // namespace

Scopes::Key FunctionEmitter::familyOf(int buffer, llvm::ArrayRef<Expr> operands) {
  Scopes::Key key = keyOf(Kind::Block, {buffer, std::ssize(operands)}, kernel::Sum(operands.front()).terms);
  for (const Expr dependency : operands.drop_front()) key.push_back(dependency.id());
  return key;
}

Value* FunctionEmitter::addressOf(int buffer, const kernel::Sum& index) {
  llvm::Type* element = builder_.storedType(kernel_->buffers[buffer].type);
  const Terms terms = outermostFirst(index.terms);
  Value* pointer = buffers_.at(buffer);
  for (size_t first = 0, end = 0; first < terms.size(); first = end) {
    const size_t level = scopes_.levelOf(terms[first].value);
    while (end < terms.size() && scopes_.levelOf(terms[end].value) == level) ++end;
    pointer = scopes_.memoize(
        level, keyOf(Kind::Address, buffer, {terms.begin(), terms.begin() + end}), [&]() -> Values {
          return {builder_.offset(
              pointer, element, sumOf({terms.begin() + first, terms.begin() + end}, builder_.getInt64Ty()))};
        })[0];
  }
  return builder_.offset(pointer, element, index.constant);
}

kernel::Range FunctionEmitter::sureBoundsOf(int buffer) const {
  const kernel::Bounds& bounds = kernel_->buffers[buffer].bounds;
  return {bounds.low.range().high, std::max<int64_t>(bounds.high.range().low, -1)};
}

Value* FunctionEmitter::lastIndexOf(int buffer, int64_t offset) {
  const Extent last = kernel_->buffers[buffer].bounds.high;
  if (last.isConstant()) return builder_.index(last.fixed() + offset);
  return builder_.apply(Op::Add, Type::Index,
                        {valueOf(kernel_->context->findScalar(last)), builder_.index(offset)});
}

// A prefetch of an unmapped page walks the page tables every time, which can take longer than a whole
// iteration of a loop. So the address is clamped to the end of the buffer, outside the innermost loop where
// possible.
void FunctionEmitter::emitPrefetch(int buffer, Expr index) {
  const kernel::Buffer& memory = kernel_->buffers[buffer];
  llvm::Type* element = builder_.storedType(memory.type);
  const LaneIndex lanes = analyzeLanes(index, memory.type, *kernel_, *machine_);
  kernel::Sum outer = lanes.uniform;
  outer.terms = outermostFirst(outer.terms);
  kernel::Sum inner;
  const auto lastLevel = [&] { return outer.terms.empty() ? 0 : scopes_.levelOf(outer.terms.back().value); };
  for (const size_t level = lastLevel(); !outer.terms.empty() && lastLevel() == level;)
    inner.terms.push_back(outer.terms.pop_back_val());
  const auto upTo = [&](Value* address, int64_t margin) {
    return builder_.lowerAddress(address,
                                 builder_.offset(buffers_.at(buffer), element, lastIndexOf(buffer, -margin)));
  };
  const bool staysInside = index.range().high <= sureBoundsOf(buffer).high;
  const int64_t margin = inner.range().high;
  const bool marginIsLarge = 2 * margin > std::max(memory.bounds.high.nominal(), sureBoundsOf(buffer).high);
  if (lanes.lanes > 1 || inner.terms.empty() || staysInside || marginIsLarge) {
    Value* address = addressOf(buffer, lanes.uniform);
    if (lanes.lanes > 1) address = builder_.offset(address, element, laneOffsets(lanes)(0));
    return builder_.prefetch(staysInside ? address : upTo(address, 0));
  }
  Value* start =
      scopes_.memoize(lastLevel(), keyOf(Kind::Address, {buffer, outer.constant, margin}, outer.terms),
                      [&]() -> Values { return {upTo(addressOf(buffer, outer), margin)}; })[0];
  builder_.prefetch(builder_.offset(start, element, sumOf(inner.terms, builder_.getInt64Ty())));
}

Value* FunctionEmitter::computeLoad(Expr load) {
  const int buffer = static_cast<int>(load.integer());
  Access access{load, buffer, builder_.storedType(load.type()),
                analyzeLanes(load.operand(0), load.type(), *kernel_, *machine_),
                familyOf(buffer, load.operands())};
  access.constants = &families_.at(access.family);
  Value* value = nullptr;
  switch (access.index.kind) {
    case LaneIndex::Kind::Scalar:
      value = builder_.load(addressOf(buffer, access.index.uniform), access.element, 1);
      break;
    case LaneIndex::Kind::Contiguous:
      value = loadBlock(access, access.index.offsets[0], access.index.lanes);
      break;
    case LaneIndex::Kind::Pattern: value = loadPattern(access); break;
    case LaneIndex::Kind::Window: value = loadWindow(access); break;
    default: value = loadApart(access);
  }
  value = builder_.broadcast(value, lanesOf(load));
  if (load.type() == Type::Index) return builder_.resize(value, typeOf(load)->getScalarSizeInBits());
  if (load.type() != Type::Bool) return value;
  return builder_.apply(Op::Less, Type::U8, {builder_.integer(value->getType(), 0), value});
}

/// Loads `count` adjacent elements, starting `first` past the uniform part of the index. Reads a whole vector
/// if that is sure to stay inside the buffer.
Value* FunctionEmitter::loadBlock(const Access& access, int64_t first, int64_t count) {
  kernel::Sum index = access.index.uniform;
  index.constant += first;
  Scopes::Key key = access.family;
  key.append({index.constant, count});
  return scopes_.memoize(scopes_.levelOf(access.load), key, [&]() -> Values {
    const auto whole = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
    const bool goesOn = index.range().high + whole - 1 <= sureBoundsOf(access.buffer).high;
    return {builder_.load(addressOf(access.buffer, index), access.element, goesOn ? whole : count)};
  })[0];
}

bool FunctionEmitter::readsBytesAsWords(const Access& access) const {
  const int64_t lanes = access.index.lanes;
  return bitsOf(access.load.type()) == 8 && lanes % 4 == 0 && lanes <= machine_->vectorBytes / 4;
}

Value* FunctionEmitter::loadPattern(const Access& access) {
  const LaneIndex& index = access.index;
  int64_t first = *llvm::min_element(index.offsets);
  int64_t count = index.span + 1;
  if (index.stride > 1) {
    // Interleaved channels share their loads.
    const int64_t before = (index.uniform.constant - *access.constants->begin()) % index.stride;
    first -= before;
    count += std::min(index.stride - 1, *access.constants->rbegin() - index.uniform.constant + before);
  }
  Value* block = loadBlock(access, first, count);
  if (count == 1) return block;
  if (readsBytesAsWords(access) && index.stride > 1 && index.stride <= 4 &&
      index.offsets[0] - first < index.stride) {
    // Moving whole words takes each four lanes' bytes into their own 128 bits, which all channels share.
    Value* words = builder_.bitcast(
        VectorBuilder::typeOf(builder_.getInt32Ty(), VectorBuilder::lengthOf(block) / 4), block);
    llvm::SmallVector<int64_t> mask;
    for (int64_t lane = 0; lane < index.lanes; ++lane)
      mask.push_back(lane / 4 * index.stride + std::min(lane % 4, index.stride - 1));
    return builder_.pickBytes(builder_.shuffle(words, words, mask), index.offsets[0] - first, index.stride);
  }
  return builder_.shuffle(block, block,
                          llvm::map_to_vector(index.offsets, [&](int64_t offset) { return offset - first; }));
}

Value* FunctionEmitter::varyingOffsets(const LaneIndex& index) {
  const kernel::Range range = index.varying.range();
  const bool isNarrow = range.low > INT32_MIN && range.high < INT32_MAX;
  return sumOf(index.varying.terms,
               VectorBuilder::typeOf(builder_.getIntNTy(isNarrow ? 32 : 64), index.lanes));
}

Value* FunctionEmitter::loadWindow(const Access& access) {
  const LaneIndex& index = access.index;
  const int64_t width = machine_->vectorBytes / 4;
  const int64_t count = index.span < width ? width : 2 * width;
  const kernel::Range bounds = sureBoundsOf(access.buffer);
  const int64_t lastStart = bounds.high + 1 - count;
  if (lastStart < bounds.low) return loadApart(access);

  Value* offsets = varyingOffsets(index);
  auto relativeTo = [&](Value* start) {
    return builder_.apply(
        Op::Sub, Type::Index,
        {builder_.resize(offsets, 32), builder_.broadcast(builder_.resize(start, 32), index.lanes)});
  };
  Values window =
      scopes_.memoize(levelOf(index.varying), keyOf(Kind::Window, {}, index.varying.terms), [&]() -> Values {
        Value* start = laneOffsets(index)(0);
        return {start, relativeTo(start)};
      });
  if (access.load.operand(0).range().high > lastStart && kernel_->buffers[access.buffer].spare < count) {
    Value* room = lastIndexOf(access.buffer, 1 - count - index.uniform.constant);
    if (!index.uniform.terms.empty())
      room = builder_.apply(Op::Sub, Type::Index, {room, sumOf(index.uniform.terms, room->getType())});
    Value* start = builder_.apply(Op::Min, Type::Index, {window[0], room});
    window = {start, relativeTo(start)};
  }
  Value* pointer = builder_.offset(addressOf(access.buffer, index.uniform), access.element, window[0]);
  Values registers;
  for (int64_t first = 0; first < count; first += width) {
    registers.push_back(
        builder_.load(builder_.offset(pointer, access.element, first), access.element, width));
  }
  return builder_.permute(registers, window[1]);
}

size_t FunctionEmitter::levelOf(const kernel::Sum& sum) const {
  return scopes_.levelOf(outermostFirst(sum.terms).back().value);
}

}  // namespace warpweld::cpu
