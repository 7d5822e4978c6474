#pragma once

#include <set>

#include "codegen/cpu/emit/scopes.hpp"
#include "codegen/cpu/emitter.hpp"
#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// Emits one loop nest as an LLVM function. Values are in function.cpp, loops and branches in
/// control_flow.cpp, the loops of reductions in reductions.cpp, loads in memory.cpp and gather.cpp, and
/// stores in stores.cpp.
class FunctionEmitter {
 public:
  FunctionEmitter(llvm::LLVMContext& context, const kernel::Kernel& kernel, const Machine& machine)
      : kernel_(&kernel), machine_(&machine), builder_(context, machine), scopes_(builder_) {}

  void emit(llvm::Module& module, const std::string& name, const Nest& nest, const Signature& signature);

 private:
  using Expr = kernel::Expr;
  using Value = llvm::Value;
  using Terms = llvm::SmallVector<kernel::Sum::Term, 4>;

  void emitBlock(const Block& block);

  /// Emits a loop's body: takes the loop-carried values, and returns those for the next iteration.
  using LoopBody = llvm::function_ref<Values(const Values&)>;
  /// The values [begin, end) that a loop gives its variable. A null `begin` is 0.
  struct Bounds {
    Value* begin = nullptr;
    Value* end = nullptr;
    int64_t mostValues = 0;
    bool mayBeEmpty = false;
    /// Whether the count follows symbolic extents, so that `mostValues` is far more than is likely.
    bool isSymbolic = false;
    int64_t step = 1;
  };
  Bounds boundsOf(Expr variable);
  /// Nested loops over all values of `variables`, outermost first. Returns the last carried values.
  Values emitLoops(llvm::ArrayRef<Expr> variables, const Values& initial, LoopBody body);
  Values emitLoop(Expr variable, const Bounds& bounds, const Values& initial, LoopBody body);
  /// Emits `body` under `condition`, or under its negation if `isRare` is set. Returns the branch into it,
  /// and the block in which it ends.
  std::pair<llvm::BranchInst*, llvm::BasicBlock*> emitBranch(Value* condition, bool isRare,
                                                             llvm::function_ref<void()> body);
  /// Emits a branch that yields `result` if `condition` holds in every lane, and else the value of
  /// `otherwise`.
  Value* unless(Expr condition, Value* result, llvm::function_ref<Value*()> otherwise);

  llvm::Type* typeOf(Expr expr);
  Value* valueOf(Expr expr);
  /// `expr`, broadcast to `lanes`; an Index also gets the width `bits`.
  Value* operandOf(Expr expr, int64_t lanes, unsigned bits = 0);
  Value* compute(Expr expr);
  /// Emits `extent` as an i64. If it is symbolic, it must be among the kernel's scalars.
  Value* loadScalar(const Extent& extent);
  Value* computeSymbolicDivision(Expr expr);
  Value* computeArithmetic(Expr expr);
  Value* computeDivision(Expr expr);
  Value* computeLikely(Expr expr);
  /// The sum of the terms, with each partial sum computed as far out as it can be.
  Value* sumOf(Terms terms, llvm::Type* type);
  Terms outermostFirst(Terms terms) const;
  static Scopes::Key keyOf(Scopes::Kind kind, llvm::ArrayRef<int64_t> numbers, const Terms& terms);

  Value* computeReductions(Expr first);
  Value* accumulate(kernel::Op combiner, Value* total, Expr term);
  /// Emits one iteration of the loops that `reductions` share. Each has an accumulator in `totals`.
  Values accumulateTerms(llvm::ArrayRef<kernel::Reduction> reductions, Values totals);
  /// Fresh accumulators of the types of `totals`, and their results combined with those totals.
  Values identities(llvm::ArrayRef<kernel::Reduction> reductions, const Values& totals);
  Values combined(llvm::ArrayRef<kernel::Reduction> reductions, Values parts, const Values& totals);
  /// Emits the loops of `reductions` over `variables`. `first` bounds the outermost loop.
  Values emitSteps(llvm::ArrayRef<kernel::Reduction> reductions, llvm::ArrayRef<Expr> variables,
                   const Bounds& first, const Values& totals);
  /// The same in blocks of at most `blockTerms` terms, each with accumulators of its own.
  Values emitBlocks(llvm::ArrayRef<kernel::Reduction> reductions, llvm::ArrayRef<Expr> variables,
                    const Bounds& first, int64_t blockTerms, const Values& totals);

  /// A load and its family: the loads of the same buffer whose indices differ from it only by a constant.
  /// `constants` holds the constant terms of all their indices.
  struct Access {
    Expr load;
    int buffer = 0;
    llvm::Type* element = nullptr;
    LaneIndex index;
    Scopes::Key family;
    const std::set<int64_t>* constants = nullptr;
  };
  static Scopes::Key familyOf(int buffer, llvm::ArrayRef<Expr> operands);
  Value* addressOf(int buffer, const kernel::Sum& index);
  size_t levelOf(const kernel::Sum& sum) const;
  /// The indices that a buffer has in every run. A symbolic one may have more.
  kernel::Range sureBoundsOf(int buffer) const;
  /// The last index of a buffer, plus `offset`.
  Value* lastIndexOf(int buffer, int64_t offset);
  void emitPrefetch(int buffer, Expr index);
  Value* computeLoad(Expr load);
  Value* loadBlock(const Access& access, int64_t first, int64_t count);
  /// Whether the load is of bytes, with room in a register to widen each to 32 bits.
  bool readsBytesAsWords(const Access& access) const;
  Value* loadPattern(const Access& access);
  Value* loadWindow(const Access& access);
  Value* loadApart(const Access& access);
  Values loadRuns(const Access& access, llvm::ArrayRef<int64_t> starts, int64_t length);
  Values transposeRuns(llvm::ArrayRef<Value*> runs, llvm::Type* element, int64_t length);
  /// Returns a function that emits the value of `index.varying` in a given lane, as a scalar.
  std::function<Value*(int64_t)> laneOffsets(const LaneIndex& index);
  Value* varyingOffsets(const LaneIndex& index);
  void emitStores(llvm::ArrayRef<kernel::Store> stores);
  void storeFamily(int buffer, const LaneIndex& index, const std::map<int64_t, Expr>& values);
  Value* storedValue(Expr value, int64_t lanes);

  const kernel::Kernel* kernel_;
  const Machine* machine_;
  VectorBuilder builder_;
  Scopes scopes_;

  std::map<int, Value*> buffers_;
  /// The constant offsets of each family of loads.
  std::map<Scopes::Key, std::set<int64_t>> families_;
  /// The reductions that the stores being emitted need, each with how deep reductions nest inside it.
  std::vector<std::pair<Expr, int>> reductions_;
  /// Set on the rare side of a Likely, where short code counts for more than speed.
  bool isCold_ = false;
};

/// The number of lanes of a value: 1 for a scalar.
inline int64_t lanesOf(kernel::Expr expr) { return laneOf(expr) ? laneOf(expr).extent() : 1; }

/// The reductions that `roots` reach, each with how deep reductions nest inside it.
std::vector<std::pair<kernel::Expr, int>> reductionsIn(llvm::ArrayRef<kernel::Expr> roots);

}  // namespace warpweld::cpu
