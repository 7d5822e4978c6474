#include <warpweld/obstacles.hpp>

#include <format>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/survey.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/symbolic_inputs.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld {
namespace {

/// What is tried for the open axes, other than the first. Models often need a multiple of 32 or of 14, the
/// size that they were exported for, or a few channels.
constexpr std::array<int64_t, 6> trialSizes = {224, 64, 640, 512, 3, 1};

/// A signature with `size` for each axis that is still open, and 1 for a batch.
struct Trial {
  Signature signature;
  bool isGuessed = false;
  /// Why an input is left out.
  std::vector<std::string> leftOut;
};

Trial trialOf(const Model& model, const CompileOptions& options, int64_t size) {
  std::map<std::string, int64_t> dims = options.dims;
  for (const ValueInfo& input : model.inputs()) {
    if (!options.shapes.contains(input.name)) continue;
    for (const auto [dimension, extent] : llvm::zip(input.shape, options.shapes.at(input.name))) {
      if (!dimension.name.empty()) dims.emplace(dimension.name, extent);
    }
  }
  Trial trial;
  for (const ValueInfo& input : model.inputs()) {
    InputForm& form = trial.signature.emplace_back();
    const auto given = options.shapes.find(input.name);
    if (input.hasDefault && given == options.shapes.end()) continue;
    if (input.decidesShape) {
      trial.leftOut.push_back(std::format("the values of input \"{}\" decide a shape", input.name));
    } else if (given != options.shapes.end()) {
      form = {.given = true, .shape = given->second};
    } else if (!input.hasShape) {
      trial.leftOut.push_back(
          std::format("input \"{}\" has no declared shape: give one (--shape)", input.name));
    } else {
      form.given = true;
      for (const Dimension& dimension : input.shape) {
        const bool isOpen = dimension.extent < 0 && !dims.contains(dimension.name);
        const int64_t guess = form.shape.empty() ? 1 : size;
        if (isOpen && !dimension.name.empty()) dims[dimension.name] = guess;
        form.shape.push_back(isOpen                 ? guess
                             : dimension.extent < 0 ? dims.at(dimension.name)
                                                    : dimension.extent);
        trial.isGuessed |= isOpen;
      }
    }
  }
  return trial;
}

struct Outcome {
  importer::Survey survey;
  /// Whether a guessed extent was taken as a constant. The survey then cannot tell what depends on it.
  bool isPinned = false;
};

Outcome survey(const Model& model, const Trial& trial, const CompileOptions& options) {
  Outcome outcome;
  const auto attempt = [&](const importer::Specialization& specialization, ShapeProgramBuilder* /*shapes*/) {
    outcome.survey = importer::surveyModel(model, specialization, *ww::createContext());
  };
  if (!trial.isGuessed) {
    attempt(pipeline::specialize(model, trial.signature, options), nullptr);
    return outcome;
  }
  pipeline::SymbolicInputs inputs(model, trial.signature, options);
  inputs.compile(attempt);
  outcome.isPinned = !inputs.notes().empty();
  return outcome;
}

/// Tries sizes until one fits, and returns the survey that got furthest.
importer::Survey surveyAnySize(const Model& model, const CompileOptions& options) {
  std::vector<Outcome> outcomes;
  const size_t certain = model.unsupported().size();
  for (const int64_t size : trialSizes) {
    const Trial trial = trialOf(model, options, size);
    const Outcome& last = outcomes.emplace_back(survey(model, trial, options));
    const bool isSettled =
        last.survey.misfits.empty() && (!last.isPinned || last.survey.obstacles.size() == certain);
    if (!trial.isGuessed || isSettled) return last.survey;
  }
  Outcome best =
      std::ranges::min(outcomes, {}, [](const Outcome& outcome) { return outcome.survey.untried.size(); });
  if (!best.isPinned) return best.survey;
  // Only what every trial says in the same words is certain.
  for (const std::string& line : std::exchange(best.survey.obstacles, {})) {
    const auto hasIt = [&](const Outcome& other) { return llvm::is_contained(other.survey.obstacles, line); };
    (llvm::all_of(outcomes, hasIt) ? best.survey.obstacles : best.survey.misfits).push_back(line);
  }
  return best.survey;
}

}  // namespace

Obstacles findObstacles(const Model& model, const CompileOptions& options) {
  // This throws for a misspelt name in the options.
  declaredSignature(Binder(model.inputs(), "input"), {options.shapes, options.dims});
  const DefaultFloatMode floatMode;
  const importer::Survey survey = unlessStopped([&] { return surveyAnySize(model, options); });
  Obstacles obstacles{.found = survey.obstacles};
  for (const std::string& line : survey.misfits)
    obstacles.unchecked.push_back(line +
                                  "; this is for guessed sizes, so give the real ones (--shape or --dim)");
  if (survey.untried.empty()) return obstacles;
  llvm::append_range(obstacles.unchecked, trialOf(model, options, 1).leftOut);
  obstacles.unchecked.push_back(survey.untried.size() == 1
                                    ? std::format("the shapes of {} are not known", survey.untried.front())
                                    : std::format("the shapes of {} nodes are not known, from {} on",
                                                  survey.untried.size(), survey.untried.front()));
  return obstacles;
}

}  // namespace warpweld
