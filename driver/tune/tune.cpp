#include "driver/tune/tune.hpp"

#include <chrono>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include <warpweld/stop.hpp>

#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/precision.hpp"
#include "driver/tune/search.hpp"
#include "driver/verify/inputs/other_sizes.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/compilation.hpp"

namespace warpweld {
namespace tuner {
namespace {

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorKind::InvalidInput, message); }

void requireTunable(const Model& model, const CompileOptions& options) {
  pipeline::checkOptions(options);
  pipeline::refuseIfUnsupported(model);
  if (options.target == Target::Reference) refuse("the reference has no schedules to tune");
  if (!options.cache) refuse("tuned schedules are kept in the cache, so tuning cannot do without it");
  if (!pipeline::usesTuning(options)) refuse("tuning is among the disabled passes");
}

/// The inputs to time. A dimension that has a range takes the range's geometric mean, as cost models do.
NamedTensors inputsFor(const Model& model, CompileOptions options, const NamedTensors& given) {
  for (const auto& [name, tensor] : given) {
    if (!tensor.isOnHost()) refuse(std::format("input \"{}\" has to lie on the host for tuning", name));
  }
  if (!given.empty()) return makeInputs(model, options, {.given = given});
  for (const auto& [name, range] : options.dimRanges) {
    const double product =
        static_cast<double>(std::max<int64_t>(range.low, 1)) * static_cast<double>(range.high);
    options.dims.try_emplace(name, std::llround(std::sqrt(product)));
  }
  const DeclaredSignature declared = pipeline::declaredSignatureOf(model, options);
  if (!declared.signature) refuse("tuning needs the sizes that the model will run on: " + declared.whyOpen);
  return makeInputs(model, options);
}

/// A copy of `tensor` whose axes lie in memory in the same order as those of `example`.
Tensor inLayoutOf(const Tensor& example, const Tensor& tensor) {
  if (example.isDense()) return tensor;
  auto order = llvm::to_vector(llvm::seq(static_cast<int64_t>(tensor.rank())));
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return example.strides()[a] > example.strides()[b]; });
  const Tensor copy = Tensor::allocate(tensor.type(), {tensor.size()})
                          .strided(tensor.shape(), stridesFor(Extents(tensor.shape()), order).fixed());
  copy.copyFrom(tensor);
  return copy;
}

/// Made-up inputs whose open axes are `factor` times as long as in `inputs`, within their ranges. Nothing if
/// that changes no shape, or if the model refuses them.
std::optional<NamedTensors> scaledInputs(const Model& model, CompileOptions options,
                                         const NamedTensors& inputs, double factor) {
  NamedTensors same;
  bool differs = false;
  for (const ValueInfo& input : model.inputs()) {
    const Tensor* tensor = inputs.find(input.name);
    if (tensor == nullptr) continue;
    Shape shape = tensor->shape();
    const bool isOpen = !input.decidesShape && !options.shapes.contains(input.name);
    for (size_t axis = 0; isOpen && axis < shape.size(); ++axis) {
      const Dimension declared = axis < input.shape.size() ? input.shape[axis] : Dimension{.extent = -1};
      if (declared.extent >= 0 || options.dims.contains(declared.name)) continue;
      shape[axis] = std::llround(static_cast<double>(shape[axis]) * factor);
      if (const auto range = options.dimRanges.find(declared.name); range != options.dimRanges.end())
        shape[axis] = std::min(std::max(shape[axis], range->second.low), range->second.high);
    }
    if (shape == tensor->shape()) {
      same.add(input.name, *tensor);
    } else {
      options.shapes[input.name] = shape;
      differs = true;
    }
  }
  if (!differs) return std::nullopt;
  try {
    NamedTensors scaled;
    for (const auto& [name, tensor] : makeInputs(model, options, {.given = same}))
      scaled.add(name, inLayoutOf(inputs[name], tensor));
    return scaled;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported) throw;
    return std::nullopt;
  }
}

/// The compilations that programs would run: that for the inputs' own shapes, and that for any shape.
std::vector<Subject> subjectsOf(const Model& model, CompileOptions options, const NamedTensors& given,
                                const TuneHooks& hooks) {
  options.onProgress = nullptr;
  options.dumpFolder.clear();
  const NamedTensors inputs = inputsFor(model, options, given);
  std::vector<Subject> subjects{{model, options, /*symbolic=*/false, {inputs}, hooks}};
  if (!verifier::hasDynamicAxes(model, inputs)) return subjects;
  // Beside inputs or ranges, these are part of what is compiled. Alone they only say what inputs to make.
  if (given.empty() && options.dimRanges.empty()) {
    options.shapes.clear();
    options.dims.clear();
  }
  if (pipeline::declaredSignatureOf(model, options).signature) return subjects;
  Subject anyShape{model, options, /*symbolic=*/true, {inputs}, hooks};
  // A second size keeps out schedules that suit only the first. A batch of 1 cannot be halved.
  std::optional<NamedTensors> others = scaledInputs(model, options, inputs, 0.5);
  if (!others) others = scaledInputs(model, options, inputs, 2);
  if (others) anyShape.inputSets.push_back(*std::move(others));
  subjects.push_back(std::move(anyShape));
  return subjects;
}

bool isStoppedByCaller() { return currentStopScope() != nullptr && currentStopScope()->stopRequested(); }

/// Tunes each subject for an equal share of the time that is left.
void tuneSubjects(const Model& model, const CompileOptions& options, const TuneOptions& tuning,
                  const TuneHooks& hooks, TuneReport& report) {
  const auto elapsed = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // This finds out before the long work whether the choices can be kept.
  pipeline::updateTunedSchedules([](pipeline::TunedSchedules& /*tuned*/) {});
  const std::vector<Subject> subjects = subjectsOf(model, options, tuning.inputs, hooks);
  report.inputs = describe(model.inputs(), pipeline::signatureFor(model, subjects.front().inputSets.front()));
  for (const auto [number, subject] : llvm::enumerate(subjects)) {
    const double deadline =
        elapsed() + (tuning.seconds - elapsed()) / static_cast<double>(subjects.size() - number);
    try {
      const StopScope budget({}, [&] { return elapsed() > deadline; });
      search(subject, report, options.onProgress);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Stopped || isStoppedByCaller()) throw;
      report.ending = TuneReport::Ending::OutOfTime;
    }
  }
}

}  // namespace

TuneReport tuneWith(const Model& model, const CompileOptions& options, const TuneOptions& tuning,
                    const TuneHooks& hooks) {
  const DefaultFloatMode floatMode;
  const ActualExtents actual;
  requireTunable(model, options);
  if (options.emulate && !hooks.madeUpSeconds)
    refuse("an emulated GPU cannot be tuned, since its times say nothing of a real one");
  if (!(tuning.seconds > 0)) refuse(std::format("tuning needs some time, not {} seconds", tuning.seconds));
  TuneReport report{.file = pipeline::tuningFile()};
  if (const std::optional<std::string> lack = pipeline::lackOfPrecision(options))
    report.warnings.push_back(*lack);
  try {
    tuneSubjects(model, options, tuning, hooks, report);
  } catch (const Error&) {
    if (!isStoppedByCaller()) throw;
    report.ending = TuneReport::Ending::Stopped;
  }
  if (options.onWarning) llvm::for_each(report.warnings, options.onWarning);
  return report;
}

}  // namespace tuner

TuneReport tune(const Model& model, const CompileOptions& options, const TuneOptions& tuning) {
  return tuner::tuneWith(model, options, tuning, {});
}

size_t forgetTuning(const Model& model, const CompileOptions& options, const NamedTensors& inputs) {
  const DefaultFloatMode floatMode;
  const ActualExtents actual;
  tuner::requireTunable(model, options);
  std::set<std::string> keys;
  for (const tuner::Subject& subject : tuner::subjectsOf(model, options, inputs, {})) {
    const tuner::Trial trial(subject, {});
    for (const auto& kernel : trial.kernels()) keys.insert(kernel.first);
  }
  size_t forgotten = 0;
  pipeline::updateTunedSchedules([&](pipeline::TunedSchedules& tuned) {
    for (const std::string& key : keys) forgotten += tuned.choices.erase(key);
  });
  return forgotten;
}

std::string TuneReport::json() const {
  using Json = nlohmann::ordered_json;
  constexpr std::array endings{"finished", "out_of_time", "stopped"};
  Json json{{"ending", endings.at(static_cast<size_t>(ending))},
            {"inputs", inputs},
            {"code", Json::array()},
            {"file", file.string()},
            {"warnings", warnings}};
  for (const TunedCode& each : code) {
    Json kernels = Json::array();
    for (const TunedKernel& kernel : each.kernels) {
      kernels.push_back({{"name", kernel.name},
                         {"nodes", kernel.nodes},
                         {"default_schedule", kernel.defaultSchedule},
                         {"schedule", kernel.schedule},
                         {"default_ms", kernel.defaultSeconds * 1e3},
                         {"ms", kernel.seconds * 1e3}});
    }
    json["code"].push_back({{"any_shape", each.anyShape},
                            {"default_ms", each.defaultSeconds * 1e3},
                            {"ms", each.seconds * 1e3},
                            {"candidates", each.candidates},
                            {"timed_candidates", each.timedCandidates},
                            {"kernels", kernels}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace warpweld
