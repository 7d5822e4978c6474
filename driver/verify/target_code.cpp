#include "driver/verify/target_code.hpp"

#include "driver/compile/compile.hpp"

namespace warpweld::verifier {

TargetCode::TargetCode(const ImportedModel& imported, const pipeline::Hooks& hooks, Request request)
    : signature_(pipeline::signatureFor(imported.model(), imported.inputs())) {
  const auto attempt = [&](const importer::Specialization& specialization, ShapeProgramBuilder* shapes) {
    specialization_ = specialization;
    while (!compileOnce(imported, hooks, request.passesOnly, shapes)) {
    }
    if (inputs_ && !request.passesOnly) symbolic_ = inputs_->planOf(compiled_);
  };
  if (!request.symbolic) {
    attempt(pipeline::specialize(imported.model(), signature_, imported.options()), nullptr);
    return;
  }
  inputs_.emplace(imported.model(), signature_, imported.options(), pipeline::SymbolicInputs::Ranges::Given)
      .compile(attempt);
  if (!symbolic_) return;
  const std::shared_ptr<const Plan> instance = instantiate(*symbolic_, signature_);
  if (!instance)
    throw Error(ErrorKind::Internal, "the guards of a symbolic plan refuse the shapes that it was made for");
  compiled_.plan = std::make_shared<Plan>(*instance);
}

bool TargetCode::compileOnce(const ImportedModel& imported, const pipeline::Hooks& hooks, bool passesOnly,
                             ShapeProgramBuilder* shapes) {
  try {
    importer::ImportedGraph graph = imported.importAgain(specialization_);
    module_ = std::move(graph.module);
    symbols_ = graph.symbols;
    pipeline::runPasses(*module_, imported.options(), hooks);
    if (!passesOnly)
      compiled_ = pipeline::generateCode(*module_, imported.options(), hooks, imported.inputs(), shapes);
    return true;
  } catch (const PinSymbols& pinned) {
    if (!pinned.dataSymbol) throw;
    specialization_.wanted = pinned.dataSymbol;
    return false;
  }
}

}  // namespace warpweld::verifier
