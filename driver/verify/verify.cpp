#include "driver/verify/verify.hpp"

#include <cmath>
#include <format>

#include <warpweld/tensor_file.hpp>

#include "compiler/reference/interpreter.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/precision.hpp"
#include "driver/compile/symbolic_inputs.hpp"
#include "driver/verify/check_target.hpp"
#include "driver/verify/external/external_check.hpp"
#include "driver/verify/external/onnx_runtime.hpp"
#include "driver/verify/inputs/other_sizes.hpp"
#include "driver/verify/minimize/minimize.hpp"
#include "driver/verify/precision_loss.hpp"
#include "driver/verify/report/html.hpp"
#include "driver/verify/report/wording.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/compilation.hpp"
#include "runtime/plan/seed.hpp"

namespace warpweld {
namespace verifier {
namespace {

void requireTolerance(std::string_view name, std::optional<double> value) {
  if (value && (!std::isfinite(*value) || *value < 0))
    throw Error(ErrorKind::InvalidInput,
                std::format("{} must be a finite number from 0 up, not {}", name, *value));
}

/// Writes the HTML report. If `report` is null, only checks that the file can be written.
void writeReport(const std::filesystem::path& path, const VerifyReport* report) {
  try {
    io::PendingFile file(path);
    if (report == nullptr) return;
    file.write(toHtml(*report));
    file.finish();
    file.commit();
  } catch (const Error& error) {
    throw Error(error.kind(), std::format("{}: {}", path.string(), error.what()));
  }
}

std::vector<Tensor> runReference(const ImportedModel& imported, const VerifyOptions& checks) {
  imported.progress("running the reference");
  try {
    return imported.compute(imported.outputValues());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput || imported.inputs().size() == checks.inputs.size()) throw;
    throw Error(error.kind(), std::format("{}\n  that is with made-up inputs: give real ones", error.what()));
  }
}

void addWarnings(VerifyReport& report, const ImportedModel& imported, std::span<const Tensor> truth) {
  report.warnings.insert(report.warnings.begin(), imported.warnings().begin(), imported.warnings().end());
  if (const auto lack = pipeline::lackOfPrecision(imported.options())) report.warnings.push_back(*lack);
  for (size_t i = 0; i < imported.outputNames().size(); ++i) {
    if (const std::string uniform = describeUniform(truth[i]); !uniform.empty()) {
      report.warnings.push_back(
          std::format("output \"{}\" is {} on these inputs, so comparing it proves little",
                      imported.outputNames()[i], uniform));
    }
  }
  size_t weak = 0;
  for (const KernelCheck& kernel : report.kernels) {
    const auto isWeak = [](const Comparison& result) {
      return 10 * result.uncheckedElements > elementsOf(result);
    };
    if (llvm::any_of(kernel.results, isWeak)) ++weak;
  }
  if (weak > 0) {
    report.warnings.push_back(
        std::format("in {}, over a tenth of a result could not be checked: on these inputs, rounding could "
                    "make it anything",
                    counted(weak, "kernel")));
  }
}

/// `options`, with each dimension that has a range at a small size within it.
CompileOptions atSizesInRanges(CompileOptions options, const NamedTensors& given) {
  constexpr int64_t usual = 48;
  if (!given.empty()) return options;
  for (const auto& [name, range] : options.dimRanges)
    options.dims.try_emplace(name, std::max(range.low, std::min(usual, range.high)));
  return options;
}

/// The inputs again, with the made-up ones as strided views. Empty if that changes no strides.
NamedTensors stridedInputs(const ImportedModel& imported, const VerifyOptions& checks) {
  if (imported.inputs().size() == checks.inputs.size()) return {};
  NamedTensors inputs =
      makeInputs(imported.model(), atSizesInRanges(imported.options(), checks.inputs),
                 {.given = checks.inputs, .seed = checks.seed, .stress = checks.stress, .strided = true});
  const bool differs = llvm::any_of(inputs, [&](const NamedTensor& input) {
    return input.tensor.strides() != imported.inputs()[input.name].strides();
  });
  return differs ? inputs : NamedTensors();
}

/// Checks the target on dense inputs and, if its kernels are right there, on strided views of the made-up
/// ones. Where only those show a fault, the report is theirs, and `strided` receives their import.
VerifyReport checkInBothLayouts(const ImportedModel& imported, std::span<const Tensor> truth,
                                const VerifyOptions& checks, const CheckSettings& settings,
                                std::optional<ImportedModel>& strided) {
  VerifyReport dense = checkTarget(imported, truth, settings);
  if (!dense.kernelsAreRight()) return dense;
  const NamedTensors views = stridedInputs(imported, checks);
  if (views.empty()) return dense;
  CompileOptions options = imported.options();
  options.dumpFolder.clear();
  VerifyReport report = checkTarget(strided.emplace(imported.model(), options, views), truth, settings);
  if (!report.kernelsAreRight() || (report.culprit && !dense.culprit)) return report;
  strided.reset();
  return dense;
}

/// Checks the code for any shape: on the given inputs, and on made-up ones of other sizes. Notes in `report`
/// what was checked. If a kernel is wrong, the report is replaced, and `failing` receives the import for it.
void checkAnyShape(const ImportedModel& imported, std::span<const Tensor> truth, const VerifyOptions& checks,
                   CheckSettings& settings, VerifyReport& report, std::optional<ImportedModel>& failing) {
  const Model& model = imported.model();
  CompileOptions options = imported.options();
  options.dumpFolder.clear();
  options.shapes.clear();
  // Beside ranges, `dims` are part of what is compiled. Alone they only say what inputs to make.
  if (options.dimRanges.empty()) options.dims.clear();
  CheckSettings symbolic = settings;
  symbolic.symbolic = true;
  const auto holds = [&](std::span<const Tensor> expected) {
    VerifyReport other = checkTarget(*failing, expected, symbolic);
    other.anyShape = report.anyShape;
    other.anyShape.push_back(describe(model.inputs(), pipeline::signatureFor(model, failing->inputs())));
    if (!other.kernelsAreRight()) {
      report = std::move(other);
      settings.symbolic = true;
      return false;
    }
    if (report.anyShape.empty()) report.pinned = other.pinned;
    report.anyShape = other.anyShape;
    return true;
  };
  failing.emplace(model, options, imported.inputs());
  if (!holds(truth)) return;
  for (const auto& shapes : otherShapes(model, options, imported.inputs())) {
    std::vector<Tensor> expected;
    try {
      CompileOptions sized = options;
      sized.shapes = shapes;
      failing.emplace(model, options,
                      makeInputs(model, sized, {.seed = checks.seed, .stress = checks.stress}));
      expected = reference::interpret(failing->function(), failing->arguments());
    } catch (const Error& error) {
      // The model does not take these sizes.
      if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported) throw;
      continue;
    }
    symbolic.stressed = checks.stress;
    if (!holds(expected)) return;
  }
  failing.reset();
}

/// Compares the reference with ONNX Runtime. If that cannot run the model, there is nothing to report, but
/// its error is still a fault that can be shrunk.
ExternalCheck compareOrReduceError(const ImportedModel& imported, std::span<const Tensor> truth,
                                   const Engine& runtime, const CheckSettings& settings,
                                   const VerifyOptions& checks) {
  try {
    return compareWithOnnxRuntime(imported, truth, runtime, settings);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported || checks.reduceFolder.empty()) throw;
    const Reduced reduced = minimizeOnnxRuntimeError(imported, runtime, checks);
    throw Error(error.kind(),
                std::format("{}\n  reduced to {}: {}\n  {}", error.what(),
                            counted(reduced.nodes.size(), "node"), listed(reduced.nodes), reduced.command));
  }
}

/// Shrinks the first failure that can be shrunk, or else says why there is none. `imported` has the report's
/// inputs.
void reduce(VerifyReport& report, const ImportedModel& imported, const VerifyOptions& checks,
            const CheckSettings& settings, const Engine& runtime) {
  if (!checks.checkCommand.empty()) minimizeByCommand(imported, checks, report);
  if (report.reduced) return;
  try {
    if (report.culprit) {
      report.reduced = minimizeTargetFault(imported, report, settings, checks.reduceFolder);
    } else if (report.onnxRuntime && !report.onnxRuntime->passed()) {
      report.reduced = minimizeOnnxRuntimeFault(imported, *report.onnxRuntime, runtime, settings, checks);
    } else if (!report.passed()) {
      report.notReduced =
          "the expected values hold only for the whole model. To shrink this, give a command that computes "
          "them with --check, or use --against onnxruntime";
    } else if (report.checkStatus) {
      report.notReduced = "the check command passes on the whole model, so there is no failure to keep";
    } else {
      report.notReduced = runtime ? "nothing fails"
                                  : "nothing fails. To shrink another engine's fault, add --check COMMAND or "
                                    "--against onnxruntime";
    }
  } catch (const Error& error) {
    // The failure that was found is still worth its report.
    if (error.kind() == ErrorKind::Stopped) throw;
    report.notReduced = error.what();
  }
}

/// Ranks the rounded layers, unless a fault makes their errors meaningless. An error budget takes the place
/// of the outputs' tolerance.
void explainPrecisionLoss(VerifyReport& report, const ImportedModel& imported, std::span<const Tensor> truth,
                          const VerifyOptions& checks) {
  if (!report.precisionLoss || !(report.kernelsAreRight() || report.precisionLoss->firstOverflow)) return;
  rankLayers(imported, truth, checks.errorBudget, *report.precisionLoss);
  if (!checks.errorBudget) return;
  report.culprit.reset();
  if (!(report.precisionLoss->withinBudget.value().relativeError <= *checks.errorBudget))
    report.culprit = {.stage = "tolerance"};
}

/// Throws for what is wrong with the options, before any long work.
void requireOptions(const Model& model, const CompileOptions& options, const VerifyOptions& checks) {
  pipeline::checkOptions(options);
  requireTolerance("rtol", checks.rtol);
  requireTolerance("atol", checks.atol);
  requireTolerance("the error budget", checks.errorBudget);
  if (checks.errorBudget && (options.precision == Precision::F32 || options.target == Target::Reference))
    throw Error(ErrorKind::InvalidInput,
                "an error budget is for a reduced precision: also give one, such as bf16");
  if (!checks.checkCommand.empty() && checks.reduceFolder.empty())
    throw Error(ErrorKind::InvalidInput,
                "a check command is for reducing: also give a folder to reduce into");
  if (!checks.reduceFolder.empty()) requireReduceFolder(checks.reduceFolder, model);
  if (checks.reportFile.empty()) return;
  checkNotSource(checks.reportFile, model);
  writeReport(checks.reportFile, nullptr);
}

}  // namespace

VerifyReport verifyWith(const Model& model, const CompileOptions& options, const VerifyOptions& checks,
                        const pipeline::Hooks& hooks, const Engine& standIn) {
  const ActualExtents actual;
  requireOptions(model, options, checks);
  Engine runtime = standIn;
  if (checks.againstOnnxRuntime && !runtime)
    runtime = std::bind_front(&OnnxRuntime::run, OnnxRuntime(checks.onnxRuntimeLibrary));

  const ImportedModel imported(
      model, options,
      makeInputs(model, atSizesInRanges(options, checks.inputs),
                 {.given = checks.inputs, .seed = checks.seed, .stress = checks.stress}));
  const NamedTensors expected = byValueNames(imported, checks.expected);
  // Expected values may be those that hold for any seed of the random operators.
  const bool hasMadeUpInputs = llvm::any_of(imported.inputs(), [&](const NamedTensor& input) {
    return input.name != seedInputName && checks.inputs.find(input.name) == nullptr;
  });
  if (!expected.empty() && hasMadeUpInputs)
    throw Error(ErrorKind::InvalidInput,
                "expected values need the inputs that they were computed from: give every input");
  const std::vector<Tensor> truth = runReference(imported, checks);
  CheckSettings settings{.overrides = {.relative = checks.rtol, .absolute = checks.atol},
                         .stressed = checks.stress && hasMadeUpInputs,
                         .keepSources = !checks.reportFile.empty(),
                         .hooks = hooks};

  VerifyReport report;
  // The import for the other inputs that showed a fault, if any did.
  std::optional<ImportedModel> failing;
  if (options.target != Target::Reference)
    report = checkInBothLayouts(imported, truth, checks, settings, failing);
  if (!failing && report.kernelsAreRight() && pipeline::takesSymbols(options) &&
      hasDynamicAxes(model, imported.inputs()))
    checkAnyShape(imported, truth, checks, settings, report, failing);
  if (!failing) explainPrecisionLoss(report, imported, truth, checks);
  const ImportedModel& reported = failing ? *failing : imported;
  report.inputs = reported.inputs();
  report.target = std::format("{}{}", nameOf(options.target), options.emulate ? " (emulated)" : "");
  if (!expected.empty()) report.expected = compareWithExpected(imported, truth, expected, settings);
  if (runtime) report.onnxRuntime = compareOrReduceError(imported, truth, runtime, settings, checks);
  if (!checks.reduceFolder.empty()) reduce(report, reported, checks, settings, runtime);
  addWarnings(report, imported, truth);
  if (checks.stress && !hasMadeUpInputs)
    report.warnings.emplace_back("stress changes only made-up inputs, and there are none");
  if (options.onWarning) llvm::for_each(report.warnings, options.onWarning);
  if (!checks.reportFile.empty()) writeReport(checks.reportFile, &report);
  return report;
}

}  // namespace verifier

VerifyReport verify(const Model& model, const CompileOptions& options, const VerifyOptions& checks) {
  const DefaultFloatMode floatMode;
  return unlessStopped([&] { return verifier::verifyWith(model, options, checks, {}); });
}

bool ExternalCheck::passed() const {
  return std::ranges::count(values, Verdict::Mismatch, &Comparison::verdict) == 0;
}

bool VerifyReport::passed() const {
  return !culprit && (!expected || expected->passed()) && (!onnxRuntime || onnxRuntime->passed()) &&
         checkStatus.value_or(0) == 0;
}

bool VerifyReport::kernelsAreRight() const { return !culprit || culprit->stage == "tolerance"; }

bool VerifyReport::outputsAreClose() const {
  const auto matches = [](const Comparison& output) { return output.verdict == Verdict::Match; };
  return outputs.empty() ? !culprit : llvm::all_of(outputs, matches);
}

std::vector<std::string> VerifyReport::independentChecks() const {
  std::vector<std::string> names;
  if (expected) names.emplace_back("expected");
  if (onnxRuntime) names.emplace_back("onnxruntime");
  if (checkStatus) names.emplace_back("check");
  return names;
}

}  // namespace warpweld
