#pragma once

#include <list>
#include <mutex>
#include <set>

#include "driver/compile/symbolic_inputs.hpp"
#include "driver/compile/tuned_schedules.hpp"
#include "runtime/program/variant_cache.hpp"
#include "runtime/saved/contents.hpp"

namespace warpweld::pipeline {

/// Compiles the variants of one model, and keeps the symbolic plans that it has made. Any thread may call it.
class ModelCompiler {
 public:
  /// The most symbolic plans that are kept, apart from those for `dimRanges`.
  static constexpr size_t capacity = 32;

  /// `examples` are the inputs that a GPU dump's reproducer stores, until the pointer expires.
  ModelCompiler(Model model, CompileOptions options, std::weak_ptr<const NamedTensors> examples)
      : model_(std::move(model)),
        options_(std::move(options)),
        examples_(std::move(examples)),
        tuned_(std::make_shared<const TunedSchedules>(loadTunedSchedules(options_))) {}

  /// A PlanCompiler. The result refers to this object.
  CompiledPlan compile(const Signature& signature, Shapes shapes, const PinnedSizes& pinned);

  /// Compiles what it takes to run every size within the options' `dimRanges`, and keeps it. Call this before
  /// `compile`.
  std::vector<saved::SavedVariant> compileRanges();

 private:
  /// The code that one compilation made: a symbolic plan, or else a plan for its signature alone.
  struct Code {
    Signature signature;
    PinnedSizes pinned;
    std::shared_ptr<const SymbolicPlan> symbolic;
    CompiledPlan compiled;
  };

  /// Compiles up to the first data symbol that has to be pinned and is not, or else to the end.
  Code generate(const Signature& signature, importer::Specialization specialization,
                ShapeProgramBuilder* shapes, SymbolicInputs* inputs);
  Code generateOnce(const Signature& signature, const importer::Specialization& specialization,
                    ShapeProgramBuilder* shapes, SymbolicInputs* inputs, const std::string& wantedBy);
  /// Releases `lock`, if given, once no symbol is left: such code serves no other thread.
  Code generalize(const Signature& signature, const PinnedSizes& pinned, SymbolicInputs& inputs,
                  std::unique_lock<std::timed_mutex>* lock = nullptr);
  std::optional<CompiledPlan> planFor(const Code& code, const Signature& signature) const;
  std::optional<CompiledPlan> find(const Signature& signature, const PinnedSizes& pinned);
  /// Adds the variants that cover the ranges for these pinned sizes. Returns a plan of them that is
  /// unfinished, if any is.
  const Plan& coverRanges(const PinnedSizes& pinned, std::vector<saved::SavedVariant>& variants);
  void report(std::vector<std::string> warnings);

  Model model_;
  CompileOptions options_;
  std::weak_ptr<const NamedTensors> examples_;
  /// Read once, so that later tuning cannot change the results of code that is evicted and compiled again.
  std::shared_ptr<const TunedSchedules> tuned_;
  std::vector<Code> ranged_;
  /// Held while compiling with symbols, since the result is likely to serve the threads that wait.
  std::timed_mutex generalizing_;
  /// Guards `symbolic_`.
  std::mutex mutex_;
  /// The most recently used first.
  std::list<std::shared_ptr<const Code>> symbolic_;
  std::mutex reporting_;
  std::set<std::string> reported_;
};

}  // namespace warpweld::pipeline
