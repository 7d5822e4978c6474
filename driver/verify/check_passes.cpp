#include "driver/verify/check_passes.hpp"

#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "driver/verify/bounds/noise.hpp"

namespace warpweld::verifier {

std::vector<Tensor> interpretOrNothing(const ImportedModel& imported, mlir::ModuleOp module, Levels* levels) {
  try {
    const mlir::func::FuncOp function = ww::mainFunction(module);
    return levels != nullptr ? levels->record(function, imported.arguments())
                             : reference::interpret(function, imported.arguments());
  } catch (const Error&) {
    return {};
  } catch (const OtherSize&) {
    return {};
  }
}

PassCheck::PassCheck(const ImportedModel& imported, std::span<const Tensor> truth,
                     const pipeline::Hooks& hooks, importer::Specialization specialization)
    : imported_(imported),
      truth_{{truth.begin(), truth.end()}},
      hooks_(hooks),
      specialization_(std::move(specialization)) {}

bool PassCheck::keepsResults(mlir::ModuleOp module, std::optional<std::vector<Tensor>> outputs) {
  if (quantizes(imported_.function())) {
    Levels levels;
    outputs = interpretOrNothing(imported_, module, &levels);
    truth_ = levels.truthOf(imported_);
  } else if (!outputs) {
    outputs = interpretOrNothing(imported_, module);
  }
  if (outputs->size() < truth_.outputs.size()) return false;
  std::vector<Recomputed> recomputed;
  for (const auto [value, expected, output] : llvm::zip(imported_.outputValues(), truth_.outputs, *outputs)) {
    recomputed.push_back({.value = value,
                          .reference = expected,
                          .other = output,
                          .tolerance = usualTolerance(expected, expected.type())});
  }
  return !llvm::is_contained(explainedByRounding(imported_, recomputed, truth_.adoptions), false);
}

mlir::OwningOpRef<mlir::ModuleOp> PassCheck::afterPasses(const pipeline::Hooks& hooks) {
  CompileOptions options = imported_.options();
  options.precision = Precision::F32;
  options.dumpFolder.clear();
  mlir::OwningOpRef<mlir::ModuleOp> module = imported_.importAgain(specialization_).module;
  pipeline::runPasses(*module, options, hooks);
  return module;
}

std::string PassCheck::firstWrongPass() {
  std::vector<std::pair<std::string, mlir::OwningOpRef<mlir::ModuleOp>>> stages;
  pipeline::Hooks watching = hooks_;
  watching.afterPass = [&](std::string_view pass, mlir::ModuleOp module) {
    if (hooks_.afterPass) hooks_.afterPass(pass, module);
    stages.emplace_back(pass, module.clone());
  };
  afterPasses(watching);
  for (size_t i = 0; i + 1 < stages.size(); ++i) {
    imported_.progress("checking passes", i, stages.size());
    if (!keepsResults(*stages[i].second)) return stages[i].first;
  }
  return stages.back().first;
}

std::optional<std::string> PassCheck::wrongPass(mlir::ModuleOp module,
                                                std::optional<std::vector<Tensor>> outputs) {
  const bool isRight = imported_.options().precision == Precision::F32
                           ? keepsResults(module, std::move(outputs))
                           : keepsResults(*afterPasses(hooks_));
  return isRight ? std::nullopt : std::optional(firstWrongPass());
}

}  // namespace warpweld::verifier
