#pragma once

#include <llvm/ADT/DenseMap.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/gpu/source.hpp"
#include "codegen/gpu/spelling.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::gpu {

/// Prints one launch. A schedule opens scopes, binds variables and asks for stores. The writer computes each
/// value once, in the outermost scope that binds its variables, and joins neighbouring loads and stores.
class Writer {
 public:
  Writer(kernel::Kernel& kernel, const Architecture& arch, int threads);

  kernel::Context& context() const { return *kernel_.context; }
  const Architecture& arch() const { return arch_; }
  int threads() const { return threads_; }
  /// The thread's number in its block.
  Expr thread() const { return thread_; }

  /// Gives the next `blocks` blocks of the grid to what follows, and returns a block's number among them.
  Expr beginPart(int64_t blocks, const std::string& schedule);
  KernelSource finish();

  void line(std::string_view text);
  /// Values are moved out of a scope where their variables allow it.
  void open(std::string head);
  /// Nothing is moved out of this one. Whatever reads shared memory or registers needs such a scope, opened
  /// after they were written.
  void openPinned(std::string head = {});
  void openIf(Expr condition);
  /// A loop over `variable`. With `lane`, the threads that differ in it take turns.
  void openLoop(Expr variable, Expr lane = {});
  void close(int scopes = 1);
  void barrier() { line("__syncthreads();"); }

  /// Sets a variable for the innermost scope. `to` is within the variable's range there.
  void bind(Expr variable, Expr to);
  /// Sets variables, outermost first, to the digits of `position`.
  void bindAll(llvm::ArrayRef<Expr> variables, Expr position);
  /// Says that `node` has been computed as `name`, in the innermost scope, which is pinned.
  void define(Expr node, const std::string& name);

  /// Memory of the block, or of the thread, as a new buffer. Registers start as zeros.
  int addShared(std::string_view name, Type type, int64_t elements);
  int addRegisters(std::string_view name, Type type, int64_t elements);
  /// Later shared buffers of this part take the place of the earlier ones.
  void reuseShared() { sharedOffset_ = 0; }
  std::string nameOf(int buffer);
  std::string freshName(std::string_view hint);

  /// A name or a literal.
  std::string value(Expr node);
  void store(llvm::ArrayRef<kernel::Store> stores);
  /// The name of a variable that holds this lane's share of a Reduce over one variable.
  std::string reduceShare(Expr reduction, Expr lane);

 private:
  struct Scope {
    std::string head;
    bool pinned = false;
    std::string text;
    llvm::DenseMap<const kernel::Node*, std::string> known;
  };
  struct Part {
    int64_t blocks = 0;
    std::string blockName;
    std::string text;
  };

  void endPart();
  std::string assembleParts(KernelSource& source) const;
  void survey(llvm::ArrayRef<Expr> roots);
  /// The innermost scope that binds one of the node's variables, or -1 if one is not bound.
  int levelOf(Expr node) const;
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
  int64_t sharedOffset_ = 0;
  int64_t sharedBytes_ = 0;
  /// From the last survey: each load's run of neighbours, and the reductions that may share their loops.
  llvm::DenseMap<const kernel::Node*, std::vector<Expr>> runs_;
  std::vector<Expr> reductions_;
};

}  // namespace warpweld::gpu
