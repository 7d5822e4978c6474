#include <llvm/ADT/MapVector.h>

#include "codegen/cpu/emit/function.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;
using Kind = Scopes::Kind;

/// How many runs are loaded for each read of a lane's offset. More would not fit in registers.
constexpr size_t runsAtOnce = 4;

/// Adjacent elements that one lane reads with a single load. `start` is the constant term of the first index.
struct Run {
  int64_t start = 0;
  int64_t length = 1;
};

/// Covers `constants` with runs of one, two or four elements, none outside `allowed`.
llvm::SmallVector<Run> coverWithRuns(const std::set<int64_t>& constants, int64_t longest,
                                     kernel::Range allowed) {
  llvm::SmallVector<Run> runs;
  for (auto next = constants.begin(); next != constants.end();) {
    auto countWithin = [&](int64_t length) {
      return std::distance(next, constants.lower_bound(*next + length));
    };
    int64_t length = 1;
    if (longest >= 2 && countWithin(2) == 2) length = 2;
    if (longest >= 4 && countWithin(4) >= 3) length = 4;
    while (length > allowed.high - allowed.low + 1) length /= 2;
    const Run run{std::min(*next, allowed.high - length + 1), length};
    runs.push_back(run);
    next = constants.lower_bound(run.start + length);
  }
  return runs;
}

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

/// Offsets that are computed at run time mostly go through memory, since a load is cheaper than extracting a
/// lane from a register.
std::function<Value*(int64_t)> FunctionEmitter::laneOffsets(const LaneIndex& index) {
  if (!index.offsets.empty())
    return [this, offsets = index.offsets](int64_t lane) { return builder_.index(offsets[lane]); };
  const auto [only, coefficient] = index.varying.terms.front();
  Value* pointer = nullptr;
  llvm::Type* element = builder_.getInt32Ty();
  if (index.varying.terms.size() == 1 && coefficient == 1 && only.op() == Op::Load) {
    const LaneIndex table = analyzeLanes(only.operand(0), only.type(), *kernel_, *machine_);
    if (table.kind == LaneIndex::Kind::Contiguous) {
      pointer = builder_.offset(addressOf(static_cast<int>(only.integer()), table.uniform), element,
                                table.offsets[0]);
    }
  }
  if (pointer == nullptr) {
    Value* offsets = varyingOffsets(index);
    if (index.kind == LaneIndex::Kind::Window)
      return [=, this](int64_t lane) { return builder_.resize(builder_.extract(offsets, lane), 64); };
    element = offsets->getType()->getScalarType();
    pointer =
        scopes_.memoize(levelOf(index.varying), keyOf(Kind::Spill, {}, index.varying.terms), [&]() -> Values {
          Value* slot = builder_.stackSlot(offsets->getType());
          builder_.store(slot, offsets, VectorBuilder::lengthOf(offsets));
          return {slot};
        })[0];
  }
  return [=, this](int64_t lane) {
    return builder_.resize(
        builder_.load(builder_.offset(pointer, element, lane), element, 1, /*isVolatile=*/true), 64);
  };
}

/// Emits a gather as a separate load for each lane. Where other loads of the family need the adjacent
/// elements, each lane loads a run of them at once.
Value* FunctionEmitter::loadApart(const Access& access) {
  const LaneIndex& index = access.index;
  const int bits = bitsOf(access.load.type());
  if (isCold_ && machine_->hasMasks && bits >= 32) {
    return builder_.gather(addressOf(access.buffer, index.uniform), access.element, varyingOffsets(index),
                           index.lanes);
  }
  const int64_t constant = index.uniform.constant;
  const kernel::Range bounds = sureBoundsOf(access.buffer);
  const kernel::Range reach = access.load.operand(0).range();
  const kernel::Range allowed{std::min(*access.constants->begin(), constant + bounds.low - reach.low),
                              std::max(*access.constants->rbegin(), constant + bounds.high - reach.high)};
  const auto runs = coverWithRuns(*access.constants, index.lanes > 2 && bits <= 32 ? 4 : 1, allowed);
  const Run* own = llvm::find_if(runs, [&](const Run& run) { return constant < run.start + run.length; });

  llvm::SmallVector<int64_t> starts;
  for (const Run& run : llvm::ArrayRef(runs)
                            .drop_front((own - runs.begin()) / runsAtOnce * runsAtOnce)
                            .take_front(runsAtOnce)) {
    if (run.length == own->length) starts.push_back(run.start);
  }
  Scopes::Key key = Scopes::key(Kind::Runs, access.family);
  key.append({starts.front(), own->length});
  const Values all = scopes_.memoize(scopes_.levelOf(access.load), key,
                                     [&] { return loadRuns(access, starts, own->length); });
  return all[(llvm::find(starts, own->start) - starts.begin()) * own->length + constant - own->start];
}

/// Loads a run of `length` elements for each start and lane. Returns a vector for each element of each run.
Values FunctionEmitter::loadRuns(const Access& access, llvm::ArrayRef<int64_t> starts, int64_t length) {
  kernel::Sum uniform = access.index.uniform;
  uniform.constant = 0;
  Value* base = addressOf(access.buffer, uniform);
  const auto offsetOf = laneOffsets(access.index);
  // A run of up to 64 bits is one scalar.
  const unsigned bits = access.element->getScalarSizeInBits() * length;
  llvm::Type* packed = length == 1  ? access.element
                       : bits == 64 ? builder_.getDoubleTy()
                                    : builder_.getIntNTy(bits);
  llvm::SmallVector<Values> runs(starts.size());
  for (int64_t lane = 0; lane < access.index.lanes; ++lane) {
    Value* pointer = builder_.offset(base, access.element, offsetOf(lane));
    for (const auto [run, start] : llvm::zip(runs, starts)) {
      Value* at = builder_.offset(pointer, access.element, start);
      run.push_back(bits <= 64 ? builder_.load(at, packed, 1) : builder_.load(at, access.element, length));
    }
  }
  Values result;
  for (Values& run : runs) {
    run.resize(llvm::PowerOf2Ceil(run.size()), run.back());
    result.append(transposeRuns(run, access.element, length));
  }
  return result;
}

/// Turns one run for each lane into one vector for each element of a run. For 32-bit elements the runs are
/// arranged so that no shuffle crosses a 128-bit boundary.
Values FunctionEmitter::transposeRuns(llvm::ArrayRef<Value*> runs, llvm::Type* element, int64_t length) {
  const auto lanes = std::ssize(runs);
  auto every = [&](int64_t first, int64_t count) {
    Values chosen;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (lane % 4 >= first && lane % 4 < first + count) chosen.push_back(runs[lane]);
    }
    return chosen;
  };
  if (length == 1) return {builder_.fromScalars(runs)};
  if (VectorBuilder::lengthOf(runs.front()) == 4) {
    return builder_.transposeBlocks({builder_.concat(every(0, 1)), builder_.concat(every(1, 1)),
                                     builder_.concat(every(2, 1)), builder_.concat(every(3, 1))});
  }
  const bool inBlocks = element->getScalarSizeInBits() == 32;
  auto vectorOf = [&](llvm::ArrayRef<Value*> part) {
    return builder_.bitcast(VectorBuilder::typeOf(element, std::ssize(part) * length),
                            builder_.fromScalars(part));
  };
  Value* a = vectorOf(inBlocks ? every(0, 2) : runs);
  Value* b = inBlocks ? vectorOf(every(2, 2)) : a;
  Values columns;
  for (int64_t column = 0; column < length; ++column) {
    llvm::SmallVector<int64_t> mask;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      mask.push_back(column +
                     (inBlocks ? lane / 4 * 4 + lane % 2 * 2 + lane % 4 / 2 * lanes : lane * length));
    }
    columns.push_back(builder_.shuffle(a, b, mask));
  }
  return columns;
}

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

    if (interleaves) {
      Value* all = builder_.concat(vectors);
      for (int64_t start = 0; start < count * index.lanes; start += length) {
        llvm::SmallVector<int64_t> mask;
        for (int64_t i = start; i < std::min(start + length, count * index.lanes); ++i)
          mask.push_back(i % count * length + i / count);
        Value* part = mask.size() == 1 ? builder_.extract(all, mask[0]) : builder_.shuffle(all, all, mask);
        builder_.store(builder_.offset(base, element, first + index.offsets[0] + start), part,
                       std::ssize(mask));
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
