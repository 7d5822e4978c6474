// Loads whose lanes lie far apart.

#include "codegen/cpu/emit/function.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Op;
using llvm::Value;
using Kind = Scopes::Kind;

/// How many runs are loaded for each read of a lane's offset. More would not fit in registers.
constexpr size_t runsAtOnce = 4;

/// Adjacent elements that one lane reads with a single load. `start` is the constant term of the first index.
struct Run {
  int64_t start = 0;
  int64_t length = 1;
};

/// Covers `constants` with runs of one, two, four or eight elements, none outside `allowed`.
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
    if (longest >= 8 && countWithin(8) >= 5) length = 8;
    while (length > allowed.high - allowed.low + 1) length /= 2;
    const Run run{std::min(*next, allowed.high - length + 1), length};
    runs.push_back(run);
    next = constants.lower_bound(run.start + length);
  }
  return runs;
}

}  // namespace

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
  const int64_t longest = readsBytesAsWords(access) ? 8 : index.lanes > 2 && bits <= 32 ? 4 : 1;
  const auto runs = coverWithRuns(*access.constants, longest, allowed);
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
    if (!readsBytesAsWords(access) || length < 4) {
      result.append(transposeRuns(run, access.element, length));
      continue;
    }
    for (Value* words : transposeRuns(run, builder_.getFloatTy(), length / 4)) {
      for (int64_t byte = 0; byte < 4; ++byte) result.push_back(builder_.pickBytes(words, byte, 4));
    }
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

}  // namespace warpweld::cpu
