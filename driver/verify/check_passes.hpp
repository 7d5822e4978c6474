#pragma once

#include "driver/compile/pipeline.hpp"
#include "driver/verify/ties.hpp"

/// Checks that the passes keep a graph's results, by running the reference before and after them.
namespace warpweld::verifier {

/// The reference's outputs for a graph after some passes. Empty if it fails on the inputs, which the imported
/// graph does not. With `levels`, the run is recorded there.
std::vector<Tensor> interpretOrNothing(const ImportedModel& imported, mlir::ModuleOp module,
                                       Levels* levels = nullptr);

class PassCheck {
 public:
  PassCheck(const ImportedModel& imported, std::span<const Tensor> truth, const pipeline::Hooks& hooks,
            importer::Specialization specialization);

  /// The first pass that changes the results, if `module` after all passes has other ones. `outputs` are the
  /// reference's for it, if they are known already. The passes are run again in f32 if another precision was
  /// asked for, since that is meant to change the results.
  std::optional<std::string> wrongPass(mlir::ModuleOp module, std::optional<std::vector<Tensor>> outputs);

  /// The imported graph's outputs, with the ties of the graph that was checked last.
  const Levels::Truth& truth() const { return truth_; }

 private:
  bool keepsResults(mlir::ModuleOp module, std::optional<std::vector<Tensor>> outputs = {});
  /// A new import after all passes.
  mlir::OwningOpRef<mlir::ModuleOp> afterPasses(const pipeline::Hooks& hooks);
  std::string firstWrongPass();

  const ImportedModel& imported_;
  Levels::Truth truth_;
  const pipeline::Hooks& hooks_;
  importer::Specialization specialization_;
};

}  // namespace warpweld::verifier
