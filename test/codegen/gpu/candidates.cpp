#include "test/codegen/gpu/candidates.hpp"

#include <catch2/catch_test_macros.hpp>
#include <format>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/compile/symbolic_inputs.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

std::vector<Tensor> runPlan(const std::shared_ptr<const Plan>& plan, const CompileOptions& options,
                            std::span<const Tensor> arguments) {
  std::vector<Tensor> results;
  if (plan->stepwise) {
    results.resize(plan->outputs.size());
    const auto provide = [&](size_t position, const Port& port) {
      return results[position] = Tensor::allocate(port.type, port.shape);
    };
    pipeline::load(plan, options)->runStepwise({arguments, provide});
    return results;
  }
  std::vector<const void*> inputs;
  for (const Tensor& argument : arguments) inputs.push_back(argument.rawData());
  std::vector<void*> outputs;
  for (const Port& port : plan->outputs)
    outputs.push_back(results.emplace_back(Tensor::allocate(port.type, port.shape)).mutableRawData());
  pipeline::load(plan, options)->run(inputs, outputs, nullptr);
  return results;
}

void checkClose(const Tensor& actual, const Tensor& expected, double absolute, double relative) {
  const std::vector<double> got = elementsOf(actual);
  const std::vector<double> wanted = elementsOf(expected);
  auto agrees = [&](double a, double b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= absolute + relative * std::abs(b);
  };
  REQUIRE(got.size() == wanted.size());
  const auto [a, b] = std::ranges::mismatch(got, wanted, agrees);
  if (a != got.end()) FAIL_CHECK(std::format("element {} is {}, not {}", a - got.begin(), *a, *b));
}

/// Calls `round` with hooks that choose the first candidate of every kernel, then the second, and so on.
/// `chosen` gains a line for each choice.
Candidates forEachRound(llvm::function_ref<void(const pipeline::Hooks&, const std::string& chosen)> round) {
  Candidates all;
  for (size_t number = 0, rounds = 1; number < rounds; ++number) {
    all.clear();
    std::string chosen;
    pipeline::Hooks hooks;
    hooks.chooseSchedule = [&](ww::FusionOp /*fusion*/, std::span<const kernel::ScheduleSummary> candidates) {
      all.emplace_back(candidates.begin(), candidates.end());
      rounds = std::max(rounds, candidates.size());
      const size_t position = number < candidates.size() ? number : 0;
      chosen += candidates[position].text + "\n";
      return position;
    };
    round(hooks, chosen);
  }
  return all;
}

}  // namespace

Candidates checkEveryCandidate(const Model& model, const CompileOptions& options, const NamedTensors& inputs,
                               double absolute, double relative) {
  const auto context = ww::createContext();
  const importer::Specialization specialization = pipeline::specializeFor(model, inputs, options);
  importer::ImportedGraph graph = importer::importModel(model, specialization, *context);
  std::vector<Tensor> arguments;
  for (const auto& input : specialization.inputs) arguments.push_back(inputs[input.name]);
  const std::vector<Tensor> expected = reference::interpret(ww::mainFunction(*graph.module), arguments);
  pipeline::runPasses(*graph.module, options);

  return forEachRound([&](const pipeline::Hooks& hooks, const std::string& chosen) {
    const pipeline::CompiledGraph compiled = pipeline::generateCode(*graph.module, options, hooks);
    std::string applied;
    for (const pipeline::CompiledFusion& fusion : compiled.fusions) {
      if (!fusion.schedule.text.empty()) applied += fusion.schedule.text + "\n";
    }
    CHECK(applied == chosen);

    const std::vector<Tensor> results = runPlan(compiled.plan, options, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      INFO(compiled.plan->outputs[i].name << " on " << compiled.plan->arch << " with\n" << chosen);
      checkClose(results[i], expected.at(i), absolute, relative);
    }
  });
}

Candidates checkEveryCandidate(const Model& model, const CompileOptions& options,
                               const std::vector<NamedTensors>& runs, double tolerance) {
  const Program reference = compile(model, {.target = Target::Reference});
  std::vector<NamedTensors> expected;
  for (const NamedTensors& inputs : runs) expected.push_back(reference.run(inputs));
  const Signature compiledFor = pipeline::signatureFor(model, runs.back());

  return forEachRound([&](const pipeline::Hooks& hooks, const std::string& chosen) {
    pipeline::SymbolicInputs symbols(model, compiledFor, options);
    std::shared_ptr<const SymbolicPlan> symbolic;
    symbols.compile([&](const importer::Specialization& specialization, ShapeProgramBuilder* shapes) {
      const auto context = ww::createContext();
      importer::ImportedGraph graph = importer::importModel(model, specialization, *context);
      pipeline::runPasses(*graph.module, options);
      symbolic = symbols.planOf(pipeline::generateCode(*graph.module, options, hooks, {}, shapes));
    });
    for (const std::string& note : symbols.notes()) FAIL(note);
    REQUIRE(symbolic != nullptr);
    for (const auto [inputs, outputs] : llvm::zip_equal(runs, expected)) {
      std::vector<Tensor> arguments;
      std::string shapes;
      for (const auto& [name, tensor] : inputs) shapes += arguments.emplace_back(tensor).describe() + " ";
      INFO(shapes << "on " << symbolic->plan->arch << " with\n" << chosen);
      const std::shared_ptr<const Plan> instance =
          instantiate(*symbolic, pipeline::signatureFor(model, inputs));
      REQUIRE(instance != nullptr);
      const std::vector<Tensor> results = runPlan(instance, options, arguments);
      for (size_t i = 0; i < results.size(); ++i) {
        INFO(instance->outputs[i].name);
        checkClose(results[i], outputs[i], tolerance, tolerance);
      }
    }
  });
}

std::vector<kernel::ScheduleSummary> defaultsOf(const Model& model, const CompileOptions& options,
                                                const NamedTensors& inputs) {
  const auto context = ww::createContext();
  importer::ImportedGraph graph =
      importer::importModel(model, pipeline::specializeFor(model, inputs, options), *context);
  pipeline::runPasses(*graph.module, options);
  std::vector<kernel::ScheduleSummary> summaries;
  for (const pipeline::CompiledFusion& fusion : pipeline::generateCode(*graph.module, options).fusions)
    summaries.push_back(fusion.schedule);
  return summaries;
}

}  // namespace warpweld::gpu::testing
