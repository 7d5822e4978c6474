#pragma once

#include <deque>
#include <map>

#include "compiler/onnx/importer.hpp"
#include "driver/compile/pipeline.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld::pipeline {

/// Compiles a model for one signature with symbols in place of its dynamic extents, so that the code serves
/// other signatures too.
///
/// An attempt to compile may end by pinning symbols or by merging two, and the next starts from the model
/// again. The guards of all attempts are kept. So any signature that passes them would have led to the same
/// attempts and the same code, and results do not depend on the order of requests.
class SymbolicInputs {
 public:
  /// Whether symbols take the `dimRanges` of the options, or any size.
  enum class Ranges : uint8_t { Open, Given };

  /// The arguments must outlive this object, and so must this object the graphs and kernels of its attempts.
  SymbolicInputs(const Model& model, const Signature& signature, const CompileOptions& options,
                 Ranges ranges = Ranges::Open);

  /// Imports, rewrites and generates code for the specialization. It hands the builder, which is null if no
  /// symbol is left, to `generateCode`.
  using Attempt = llvm::function_ref<void(const importer::Specialization&, ShapeProgramBuilder*)>;

  /// Calls `attempt` until it returns. If the model is refused with symbols, it is tried without, which
  /// either works or gives the error in plain numbers.
  void compile(Attempt attempt);

  /// Completes the SymbolicPlan of the graph that an attempt has generated. Null if it has no symbols.
  std::shared_ptr<const SymbolicPlan> planOf(const CompiledGraph& graph);

  /// A program with just the guards so far, without those that hold for all the sizes that the options give.
  /// If the model was refused, they describe the signatures that would be refused in the same way.
  ShapeProgram guards() const;

  /// Which symbols were pinned, and why.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  /// A dynamic axis of an input.
  struct Axis {
    Symbols::Symbol symbol;
    /// The axis whose symbol this one takes, since their extents are equal.
    std::optional<size_t> sameAs;
    bool isPinned = false;
  };

  void addAxis(const ValueInfo& input, size_t axis, size_t number, int64_t extent, Ranges ranges);
  bool hasSymbols() const;
  importer::Specialization nextSpecialization();
  void pin(std::span<const size_t> numbers, const std::string& cause);
  void merge(size_t first, size_t second);
  /// The extent of an axis as it is given, for guards on it.
  Extent given(size_t number) const { return given_.at(number); }
  void guardEqual(const Extent& a, const Extent& b);

  const Model& model_;
  const Signature& signature_;
  const CompileOptions& options_;
  std::optional<std::vector<SymbolicPlan::Input>> inputs_;
  /// By the numbers of their symbols.
  std::map<size_t, Axis> axes_;
  /// The first holds a symbol for every axis, with no bounds. Each attempt adds its own.
  std::deque<Symbols> symbols_;
  std::map<size_t, Extent> given_;
  Extents guards_;
  /// The guards that hold for all the sizes that the options give.
  Extents rangeGuards_;
  /// How many of `guards_` there were when the model was first refused.
  std::optional<size_t> guardsBeforeRefusal_;
  ShapeProgramBuilder shapes_;
  std::vector<std::string> notes_;
};

/// Whether code for `options` can take symbols for the extents of its inputs.
inline bool takesSymbols(const CompileOptions& options) { return options.target != Target::Reference; }

}  // namespace warpweld::pipeline
