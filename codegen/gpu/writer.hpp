#pragma once

#include <llvm/ADT/DenseMap.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/gpu/condition.hpp"
#include "codegen/gpu/source.hpp"
#include "codegen/gpu/spelling.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::gpu {

/// Writes the source of one `__global__` function. A schedule opens scopes, binds variables and asks for
/// stores. The writer computes each value once, in the outermost scope that binds its variables, and merges
/// neighbouring loads and stores into wide ones.
class Writer {
 public:
  /// Leaves room for two blocks on an AMD compute unit.
  static constexpr int64_t symbolicSharedBytes = 32 << 10;

  Writer(kernel::Kernel& kernel, const Architecture& arch, int threads);

  kernel::Context& context() const { return *kernel_.context; }
  const Architecture& arch() const { return arch_; }
  int threads() const { return threads_; }
  /// The thread's number in its block.
  Expr thread() const { return thread_; }

  /// Starts a part of the launch: a range of `blocks` blocks that run the code written next. Returns the
  /// block's index within that range. The range is empty unless `condition` holds.
  Expr beginPart(const Extent& blocks, const std::string& schedule, const Condition& condition = {});
  /// What is known about the extents in this part.
  const Multiples& known() const { return parts_.back().known; }
  /// The source still needs `passExtents`.
  KernelSource finish();

  void line(std::string_view text);
  /// Opens a C++ scope, such as a loop with that `head`. A value that does not depend on the scope's
  /// variables is hoisted out of it.
  void open(std::string head);
  /// Opens a scope out of which nothing is hoisted. Loads from shared memory or register arrays need such a
  /// scope, so that they stay after the stores that fill them.
  void openPinned(std::string head = {});
  /// Not pinned: a load may be hoisted out of it, which is safe since every load's index is in bounds.
  void openIf(Expr condition);
  /// Opens a loop over `variable`. With `lane`, the iterations are dealt round-robin to the threads that
  /// differ in `lane`. If their number is symbolic, it must be given as `lanes`.
  void openLoop(Expr variable, Expr lane = {}, const std::optional<Extent>& lanes = {});
  /// Tells the compiler to leave the loop that was just opened as it is.
  void forbidUnrolling() { scopes_.back().head.insert(0, "#pragma unroll 1\n"); }
  void close(int scopes = 1);
  void barrier() { line("__syncthreads();"); }

  /// Gives `variable` the value `to` in the innermost scope. `to` must be within the variable's range.
  void bind(Expr variable, Expr to);
  /// Delinearizes the flat index `position` into `variables`, which are listed outermost first.
  void bindAll(llvm::ArrayRef<Expr> variables, Expr position);
  /// Records that the C++ variable `name` already holds `node`. The innermost scope must be pinned, or
  /// bind one of the node's variables.
  void define(Expr node, const std::string& name);

  /// Declare an array in shared memory, or in a thread's registers, and return its buffer number. Registers
  /// start as zeros. Shared arrays of symbolic sizes must fit in `symbolicSharedBytes` together, each rounded
  /// up to the widest access.
  int addShared(std::string_view name, Type type, const Extent& elements);
  int addRegisters(std::string_view name, Type type, int64_t elements);
  /// Later shared buffers take the place of those that were added since `sharedInUse` gave `kept`.
  void reuseShared(const Extent& kept) { sharedOffset_ = kept; }
  const Extent& sharedInUse() const { return sharedOffset_; }
  bool isLocal(int buffer) const { return localNames_.contains(buffer); }
  std::string nameOf(int buffer);
  /// The name of a parameter that the code writes to.
  std::string nameOfWritten(int buffer);
  std::string freshName(std::string_view hint);

  /// Writes the code that computes `node` if needed, and returns its variable's name or a literal.
  std::string value(Expr node);
  void store(llvm::ArrayRef<kernel::Store> stores);
  /// Writes the loop in which each lane reduces its share of the terms of a Reduce over one variable. Returns
  /// the name of the lane's partial result.
  std::string reducePartial(Expr reduction, Expr lane);

 private:
  struct Scope {
    std::string head;
    bool pinned = false;
    std::string text;
    llvm::DenseMap<const kernel::Node*, std::string> known;
  };
  struct Part {
    Extent blocks;
    Multiples known;
    std::string blockName;
    std::string text;
  };

  void endPart();
  std::string assembleParts(KernelSource& source) const;
  std::string spellNode(Expr node);
  void survey(llvm::ArrayRef<Expr> roots);
  /// The innermost scope that binds one of the node's variables, or -1 if one is not bound.
  int levelOf(Expr node) const;
  /// The scope to compute the node in: its level, or a pinned scope inside that.
  int placeOf(Expr node) const;
  const std::string* findKnown(Expr node) const;
  void compute(Expr node);
  void declare(Expr node, const std::string& text);
  void computeLoad(Expr node);
  void computeReductions(llvm::ArrayRef<Expr> nodes, Expr lane);
  std::vector<Expr> siblingsOf(Expr reduction) const;

  kernel::Kernel& kernel_;
  const Architecture& arch_;
  int threads_;
  Expr thread_;
  std::vector<Scope> scopes_;
  std::vector<Part> parts_;
  std::vector<std::string> schedules_;
  std::map<std::string, int, std::less<>> nameCounts_;
  std::map<int, std::string> localNames_;
  std::set<int> inRegisters_;
  /// The buffers that are parameters, and whether each is written.
  std::map<int, bool> parameters_;
  Extent sharedOffset_;
  int64_t sharedBytes_ = 0;
  /// Found by `survey`: for each load, the adjacent loads that share one wide access with it; and the
  /// reductions that may be computed in one loop.
  llvm::DenseMap<const kernel::Node*, std::vector<Expr>> runs_;
  std::vector<Expr> reductions_;
};

}  // namespace warpweld::gpu
