#include "driver/compile/model_compiler.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/compile_reference.hpp"
#include "driver/compile/memory_check.hpp"
#include "driver/compile/precision.hpp"
#include "driver/compile/ranges.hpp"
#include "driver/compile/value_names.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/compilation.hpp"

namespace warpweld::pipeline {
namespace {

/// The most variants that one set of ranges may take, and the most kinds of sizes that the model refuses.
constexpr size_t mostRangedVariants = 16;
constexpr size_t mostRefusals = 64;

/// A warning for each output that is declared with the wrong type, since a caller would misread its elements.
std::vector<std::string> misdeclaredOutputs(const Model& model, const Plan& plan) {
  std::vector<std::string> warnings;
  for (const auto& [declared, port] : llvm::zip(model.outputs(), plan.outputs)) {
    if (!declared.hasShape || declared.type == port.type) continue;
    warnings.push_back(std::format("output \"{}\" is declared as {}, but its operators give {}",
                                   declared.name, nameOf(declared.type), nameOf(port.type)));
  }
  return warnings;
}

importer::ImportedGraph importWithDoubts(const Model& model, const Signature& signature,
                                         const importer::Specialization& specialization,
                                         mlir::MLIRContext& context) {
  const std::vector<std::string> doubts = disagreements(model.inputs(), signature);
  try {
    importer::ImportedGraph graph = importer::importModel(model, specialization, context);
    llvm::append_range(graph.warnings, doubts);
    return graph;
  } catch (const Error& error) {
    if (doubts.empty() || error.kind() != ErrorKind::InvalidInput) throw;
    throw Error(error.kind(), std::format("{}\n  {}", error.what(), llvm::join(doubts, "\n  ")));
  }
}

/// The description of an instance, given that of the plan that it comes from.
Compilation describeInstance(const Plan& instance, const Compilation& origin) {
  Compilation compilation = compilationOf(instance, origin.warnings);
  compilation.explanation = origin.explanation;
  compilation.pinned = origin.pinned;
  for (const auto [kernel, same] : llvm::zip_equal(compilation.kernels, origin.kernels))
    kernel.schedule = same.schedule;
  return compilation;
}

}  // namespace

ModelCompiler::Code ModelCompiler::generate(const Signature& signature,
                                            importer::Specialization specialization,
                                            ShapeProgramBuilder* shapes, SymbolicInputs* inputs) {
  std::string wantedBy;
  while (true) {
    try {
      return generateOnce(signature, specialization, shapes, inputs, wantedBy);
    } catch (const PinSymbols& pinned) {
      if (!pinned.dataSymbol) throw;
      specialization.wanted = pinned.dataSymbol;
      wantedBy = pinned.cause;
    }
  }
}

ModelCompiler::Code ModelCompiler::generateOnce(const Signature& signature,
                                                const importer::Specialization& specialization,
                                                ShapeProgramBuilder* shapes, SymbolicInputs* inputs,
                                                const std::string& wantedBy) {
  if (options_.onProgress) options_.onProgress({.stage = "importing"});
  auto context = ww::createContext();
  importer::ImportedGraph graph = importWithDoubts(model_, signature, specialization, *context);
  report(graph.warnings);
  Code code{signature, specialization.pinned};
  CompiledPlan& compiled = code.compiled;
  std::vector<std::string> explanation;
  std::vector<KernelInfo> launches;
  if (options_.target == Target::Reference) {
    checkMemory(*graph.module, options_);
    compiled = compileForReference(std::move(context), std::move(graph.module), options_);
  } else {
    recordValueNames(model_, graph);
    explanation = runPasses(*graph.module, options_);
    const std::shared_ptr<const NamedTensors> examples = examples_.lock();
    const CompiledGraph generated = generateCode(*graph.module, options_, {.tuned = tuned_},
                                                 examples ? *examples : NamedTensors(), shapes);
    compiled.plan = generated.plan;
    launches = *generated.launches;
    compiled.load = [plan = compiled.plan, this] { return load(plan, options_); };
    compiled.loadAtOnce = options_.arch.empty();
    if (inputs != nullptr) code.symbolic = inputs->planOf(generated);
  }
  llvm::append_range(graph.warnings, misdeclaredOutputs(model_, *compiled.plan));
  report(graph.warnings);
  auto compilation = std::make_shared<Compilation>(compilationOf(*compiled.plan, std::move(graph.warnings)));
  compilation->explanation = std::move(explanation);
  compilation->kernels = std::move(launches);
  if (inputs != nullptr) compilation->pinned = inputs->notes();
  for (const auto& [symbol, value] : specialization.pinned)
    compilation->pinned.push_back(std::format("a size from the data is compiled as the constant {}", value));
  if (graph.wanted) {
    const std::string& cause = graph.wantedBy.empty() ? wantedBy : graph.wantedBy;
    compilation->pinned.push_back(
        std::format("the code ends at a size from the data, which {} needs as a constant",
                    cause.empty() ? "the compiler" : cause));
  }
  compiled.describe = [compilation] { return *compilation; };
  return code;
}

ModelCompiler::Code ModelCompiler::generalize(const Signature& signature, const PinnedSizes& pinned,
                                              SymbolicInputs& inputs,
                                              std::unique_lock<std::timed_mutex>* lock) {
  Code code;
  inputs.compile([&](importer::Specialization specialization, ShapeProgramBuilder* shapes) {
    specialization.pinned = pinned;
    if (shapes == nullptr && lock != nullptr && lock->owns_lock()) lock->unlock();
    code = generate(signature, std::move(specialization), shapes, &inputs);
  });
  return code;
}

std::optional<CompiledPlan> ModelCompiler::planFor(const Code& code, const Signature& signature) const {
  if (!code.symbolic)
    return sameSignature(code.signature, signature) ? std::optional(code.compiled) : std::nullopt;
  const std::shared_ptr<const Plan> instance = instantiate(*code.symbolic, signature);
  if (!instance) return std::nullopt;
  return CompiledPlan{
      .plan = instance,
      .describe = [instance,
                   origin = code.compiled.describe] { return describeInstance(*instance, origin()); },
      .load = [instance, this] { return load(instance, options_); },
      .loadAtOnce = code.compiled.loadAtOnce};
}

std::optional<CompiledPlan> ModelCompiler::find(const Signature& signature, const PinnedSizes& pinned) {
  for (const Code& code : ranged_) {
    if (code.pinned != pinned) continue;
    if (std::optional<CompiledPlan> plan = planFor(code, signature)) return plan;
  }
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(symbolic_, [&](const auto& code) {
    return code->pinned == pinned && serves(*code->symbolic, signature);
  });
  if (found == symbolic_.end()) return std::nullopt;
  symbolic_.splice(symbolic_.begin(), symbolic_, found);
  const std::shared_ptr<const Code> code = symbolic_.front();
  lock.unlock();
  return planFor(*code, signature);
}

CompiledPlan ModelCompiler::compile(const Signature& signature, Shapes shapes, const PinnedSizes& pinned) {
  const auto specialized = [&] {
    importer::Specialization specialization = specialize(model_, signature, options_);
    specialization.pinned = pinned;
    return generate(signature, std::move(specialization), nullptr, nullptr).compiled;
  };
  if (shapes == Shapes::Fixed) return unlessStopped(specialized);
  if (std::optional<CompiledPlan> known = find(signature, pinned)) return *std::move(known);
  if (!takesSymbols(options_)) return unlessStopped(specialized);

  std::unique_lock generalizing(generalizing_, std::defer_lock);
  while (!generalizing.try_lock_for(std::chrono::milliseconds(stopPollMilliseconds))) throwIfStopped();
  if (std::optional<CompiledPlan> known = find(signature, pinned)) return *std::move(known);
  SymbolicInputs inputs(model_, signature, options_);
  const auto code = std::make_shared<const Code>(
      unlessStopped([&] { return generalize(signature, pinned, inputs, &generalizing); }));
  std::optional<CompiledPlan> plan = planFor(*code, signature);
  if (!plan)
    throw Error(ErrorKind::Internal, "the guards of a symbolic plan refuse the shapes that it was made for");
  if (code->symbolic) {
    const std::scoped_lock lock(mutex_);
    symbolic_.push_front(code);
    if (symbolic_.size() > capacity) symbolic_.pop_back();
  }
  return *std::move(plan);
}

std::vector<saved::SavedVariant> ModelCompiler::compileRanges() {
  std::vector<saved::SavedVariant> variants;
  forEachFewPinnedSizes(coverRanges({}, variants), [&](const PinnedSizes& pinned) -> const Plan& {
    return coverRanges(pinned, variants);
  });
  return variants;
}

const Plan& ModelCompiler::coverRanges(const PinnedSizes& pinned,
                                       std::vector<saved::SavedVariant>& variants) {
  RangeCover cover(model_, options_);
  const size_t first = variants.size();
  std::optional<Error> firstRefusal;
  size_t refusals = 0;
  while (const std::optional<Signature> signature = cover.nextUncovered()) {
    SymbolicInputs inputs(model_, *signature, options_, SymbolicInputs::Ranges::Given);
    try {
      ranged_.push_back(unlessStopped([&] { return generalize(*signature, pinned, inputs); }));
    } catch (const Error& error) {
      // The model itself may refuse some sizes, as one does that needs multiples of 32.
      if (error.kind() != ErrorKind::InvalidInput || ++refusals > mostRefusals) throw;
      if (!firstRefusal) firstRefusal = error;
      cover.add(inputs.guards());
      continue;
    }
    cover.add(inputs.guards());
    const Code& code = ranged_.back();
    saved::SavedVariant& variant =
        variants.emplace_back(*signature, code.compiled.plan, pinned, code.compiled.describe());
    if (code.symbolic) {
      variant.ranges = {code.symbolic, cover.smallest(), cover.largest()};
      variant.plan = instantiate(*code.symbolic, *signature);
    }
    if (variants.size() - first > mostRangedVariants) {
      throw Error(
          ErrorKind::Unsupported,
          std::format(
              "the ranges would take more than {} variants of the code{}{}\n  narrow them, or list the sizes",
              mostRangedVariants, inputs.notes().empty() ? "" : ":\n  ", llvm::join(inputs.notes(), "\n  ")));
    }
  }
  if (variants.size() == first) throw Error(firstRefusal.value());
  const auto added = llvm::drop_begin(variants, first);
  const auto unfinished =
      llvm::find_if(added, [](const saved::SavedVariant& variant) { return isUnfinished(*variant.plan); });
  return *(unfinished != added.end() ? unfinished->plan : variants.back().plan);
}

void ModelCompiler::report(std::vector<std::string> warnings) {
  if (!options_.onWarning) return;
  if (const std::optional<std::string> lack = lackOfPrecision(options_)) warnings.push_back(*lack);
  const std::scoped_lock lock(reporting_);
  for (const std::string& warning : warnings) {
    if (reported_.insert(warning).second) options_.onWarning(warning);
  }
}

}  // namespace warpweld::pipeline
