#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/plan/executable.hpp"
#include "runtime/plan/pinned_sizes.hpp"
#include "runtime/plan/signature.hpp"

namespace warpweld {

/// The result of compiling a model for one signature.
struct CompiledPlan {
  std::shared_ptr<const Plan> plan;
  /// Describes the plan. It is a function since most instances of a symbolic plan are never asked.
  std::function<Compilation()> describe;
  /// Loading is a step of its own, so that code can be made for a device that this machine lacks.
  std::function<std::unique_ptr<Executable>()> load;
  bool loadAtOnce = true;
};

/// Whether code is made for exactly the shapes of a signature, or may be an instance of a SymbolicPlan.
enum class Shapes : uint8_t { Fixed, MayBeSymbolic };

using PlanCompiler = std::function<CompiledPlan(const Signature&, Shapes, const PinnedSizes&)>;

/// The code for one signature, which is one set of input shapes, strides and shape-deciding values, and
/// for the values of its pinned data symbols.
class Variant {
 public:
  Variant(Signature signature, Shapes shapes, PinnedSizes pinned)
      : signature_(std::move(signature)), shapes_(shapes), pinned_(std::move(pinned)) {}

  const Signature& signature() const { return signature_; }
  Shapes shapes() const { return shapes_; }
  const PinnedSizes& pinned() const { return pinned_; }
  bool isCompiled() const { return isCompiled_.load(std::memory_order_acquire); }

  /// Whether the code is, or is going to be, for these shapes alone.
  bool isSpecialised() const { return isCompiled() ? !plan().origin : shapes_ == Shapes::Fixed; }

  /// Compiles the variant, unless that is done. Other threads that need this variant wait.
  void compile(const PlanCompiler& compiler, const Binder& inputs);

  const Plan& plan() const { return *compiled_.plan; }
  const std::shared_ptr<const Plan>& sharedPlan() const { return compiled_.plan; }
  Compilation compilation() const;
  /// For each input of the plan, its position among the model's inputs.
  const std::vector<size_t>& inputPositions() const { return inputPositions_; }
  Executable& executable();

 private:
  Signature signature_;
  Shapes shapes_;
  PinnedSizes pinned_;
  std::vector<CompiledInput> inputs_;
  double seconds_ = 0;
  std::timed_mutex mutex_;
  std::atomic<bool> isCompiled_ = false;
  std::atomic<bool> isLoaded_ = false;
  CompiledPlan compiled_;
  std::vector<size_t> inputPositions_;
  std::unique_ptr<Executable> executable_;
};

/// A cache of a model's variants: all that were prepared, and the `capacity` most recently used of the rest.
/// CPU variants share one arena and most of their weights, so older ones stay too, up to `spareBytes` of
/// their own. The instances of symbolic plans are quickly made again, and are counted apart.
class VariantCache {
 public:
  static constexpr size_t capacity = 32;
  static constexpr size_t instanceCapacity = 128;
  static constexpr int64_t spareBytes = 128 << 20;

  VariantCache(const Binder& inputs, PlanCompiler compiler)
      : inputs_(inputs), compiler_(std::move(compiler)) {}

  /// The compiled variant for these inputs that was last used, or null. Allocates nothing.
  std::shared_ptr<Variant> find(const Bound& inputs);

  /// Finds or compiles the variant, without blocking other variants. With `keep`, it is never evicted.
  std::shared_ptr<Variant> obtain(Signature signature, Shapes shapes, bool keep, PinnedSizes pinned = {});

  /// The compiled variants, in the order in which they were first requested.
  std::vector<std::shared_ptr<Variant>> compiled() const;

 private:
  struct Entry {
    std::shared_ptr<Variant> variant;
    size_t number = 0;
    bool kept = false;
  };

  /// Adds `variant` unless the cache has its signature, and returns the cached variant for that signature.
  std::shared_ptr<Variant> insert(const std::shared_ptr<Variant>& variant, bool keep);
  /// Returns the variants that it removes, so that they are destroyed outside the lock.
  std::vector<Entry> evict();

  const Binder& inputs_;
  PlanCompiler compiler_;
  mutable std::mutex mutex_;
  size_t inserted_ = 0;
  /// The most recently used first.
  std::vector<Entry> entries_;
};

}  // namespace warpweld
