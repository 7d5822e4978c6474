#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/contraction/problem.hpp"
#include "codegen/cpu/machine.hpp"

namespace warpweld::cpu::contraction {

/// Collects the launches of one contraction.
class Launches {
 public:
  Launches(kernel::Kernel& kernel, const Machine& machine, int threads)
      : kernel_(&kernel), machine_(&machine), threads_(threads) {}

  kernel::Kernel& kernel() const { return *kernel_; }
  const Machine& machine() const { return *machine_; }
  /// How many threads are expected. It may decide the size of tasks, but never the arithmetic.
  int64_t threads() const { return threads_; }
  /// The elements of `type` in a register.
  int64_t lanes(kernel::Type type) const { return machine_->vectorBytes / bytesOf(type); }
  static int64_t bytesOf(kernel::Type type) { return kernel::bitsOf(type) / 8; }

  void add(Nest nest) { nests_.push_back(std::move(nest)); }
  /// An auxiliary launch, scheduled as any other kernel is. The variables may be constants, and in any order.
  void add(std::vector<kernel::Stage> stages);
  std::vector<Nest> take() { return std::move(nests_); }

  int addLocal(kernel::Type type, int64_t elements) const;
  int addTemporary(kernel::Type type, int64_t elements) const;

  /// Adds a launch that stores `value` densely over `variables`, and returns the load of that copy.
  Expr materialize(Expr value, const Exprs& variables);

  /// Makes the problem store its bare sums with `innermost` contiguous, unless its epilogue does so. The
  /// stage that is returned then runs the epilogue, and is to be added after the problem's own launches.
  std::optional<kernel::Stage> storeAlong(Problem& problem, Expr innermost) const;

 private:
  kernel::Kernel* kernel_;
  const Machine* machine_;
  int threads_;
  std::vector<Nest> nests_;
};

/// Whether `lanes` neighbouring values of `variable`, from a multiple of that number on, are stored together.
bool storesAlong(const Problem& problem, Expr variable, int64_t lanes);

}  // namespace warpweld::cpu::contraction
