#pragma once

#include "driver/compile/symbolic_inputs.hpp"
#include "driver/verify/bounds/bounds.hpp"
#include "driver/verify/imported_model.hpp"

namespace warpweld::verifier {

/// The sources of error that a kernel with this schedule may have.
inline Arithmetic arithmeticOf(const kernel::ScheduleSummary& schedule) {
  return {.winograd = schedule.winograd,
          .operands = schedule.operands,
          .flushesSubnormals = schedule.flushesSubnormals};
}

/// A model compiled for its target as a Program would compile it, with the graph kept so that the reference
/// can run each fusion.
class TargetCode {
 public:
  struct Request {
    /// Compiles the code for any shape, and not that for the inputs' own shapes.
    bool symbolic = false;
    /// Runs the passes, and generates no code.
    bool passesOnly = false;
  };

  /// `imported` must outlive this object.
  TargetCode(const ImportedModel& imported, const pipeline::Hooks& hooks, Request request);
  TargetCode(const TargetCode&) = delete;
  TargetCode& operator=(const TargetCode&) = delete;
  ~TargetCode() = default;

  /// The graph after the passes.
  mlir::ModuleOp module() const { return module_.get(); }
  /// Its plan is for the inputs' shapes, also where the code is for any shape.
  const pipeline::CompiledGraph& compiled() const { return compiled_; }
  /// Null unless the code has symbolic extents.
  const std::shared_ptr<const SymbolicPlan>& symbolic() const { return symbolic_; }
  const importer::Specialization& specialization() const { return specialization_; }
  /// Which symbols were pinned, and why.
  std::vector<std::string> pinned() const { return inputs_ ? inputs_->notes() : std::vector<std::string>(); }
  /// The values that the reference has given to the graph's data symbols so far.
  auto dataValues() const { return symbols_->dataValues(); }

 private:
  /// False if one more data symbol has to be pinned first.
  bool compileOnce(const ImportedModel& imported, const pipeline::Hooks& hooks, bool passesOnly,
                   ShapeProgramBuilder* shapes);

  Signature signature_;
  std::optional<pipeline::SymbolicInputs> inputs_;
  importer::Specialization specialization_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  Symbols* symbols_ = nullptr;
  pipeline::CompiledGraph compiled_;
  std::shared_ptr<const SymbolicPlan> symbolic_;
};

}  // namespace warpweld::verifier
