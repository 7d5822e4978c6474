// ONNX's conformance cases, from its Python package. expected_failures.txt lists those that do not pass. A
// case on that list that passes fails the test, so the list can only shrink.

#include <catch2/catch_test_macros.hpp>
#include <format>

#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"
#include "test/support/aarch64.hpp"
#include "test/support/data_extents.hpp"
#include "test/support/files.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

namespace fs = std::filesystem;

/// ONNX's own.
constexpr Tolerance tolerance = {.relative = 1e-3, .absolute = 1e-7};

/// "refused" or "differs", by the case's name.
const std::map<std::string, std::string>& expectedFailures() {
  static const auto failures = [] {
    std::map<std::string, std::string> outcomes;
    std::istringstream lines(readFile(WARPWELD_SOURCE_DIR "/test/conformance/expected_failures.txt"));
    for (std::string line; std::getline(lines, line);) {
      std::string outcome;
      std::string name;
      if (std::istringstream(line) >> outcome >> name && outcome[0] != '#') outcomes[name] = outcome;
    }
    return outcomes;
  }();
  return failures;
}

/// Such as "node/test_abs".
std::vector<std::string> caseNames() {
  std::vector<std::string> names;
  for (const std::string set : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const auto& entry : fs::directory_iterator(fs::path(WARPWELD_ONNX_TEST_DATA) / set)) {
      if (fs::exists(entry.path() / "model.onnx"))
        names.push_back(set + "/" + entry.path().filename().string());
    }
  }
  std::ranges::sort(names);
  return names;
}

Model loadModel(const std::string& name) {
  return Model::load(fs::path(WARPWELD_ONNX_TEST_DATA) / name / "model.onnx");
}

Case loadCase(const std::string& name) {
  Case loaded{.name = name, .model = loadModel(name), .tolerance = tolerance};
  if (const auto lines = loaded.model.unsupported(); !lines.empty())
    throw Error(ErrorKind::Unsupported, lines[0]);
  auto tensor = [&](std::string_view kind, size_t index) {
    const fs::path path =
        fs::path(WARPWELD_ONNX_TEST_DATA) / name / std::format("test_data_set_0/{}_{}.pb", kind, index);
    return importer::parseTensor(readFile(path), path);
  };
  for (const ValueInfo& input : loaded.model.inputs()) {
    if (!input.hasDefault) loaded.inputs.add(input.name, tensor("input", loaded.inputs.size()));
  }
  for (size_t i = 0; i < loaded.model.outputs().size(); ++i) loaded.expected.push_back(tensor("output", i));
  return loaded;
}

/// The case with its inputs as initializers, so that the importer and the passes compute it while compiling.
Case frozen(Case original) {
  Model::Impl model = original.model.impl();
  for (const auto& [name, tensor] : original.inputs) {
    model.graph.initializers[name] = tensor;
    if (const auto narrow = model.graph.narrow.find(name); narrow != model.graph.narrow.end()) {
      narrow->second.shape = tensor.shape();
      model.graph.initializers[name] = importer::pack(tensor, *narrow->second.type).bytes;
    }
  }
  model.graph.inputs.clear();
  model.inputs.clear();
  original.model = Model(std::make_shared<const Model::Impl>(std::move(model)));
  original.inputs = {};
  return original;
}

enum class Inputs : uint8_t { Given, Frozen, Symbolic, SizedByData };
constexpr std::array inputsInWords{"as given", "frozen", "symbolic", "sized by the data"};

std::string runAs(Case loaded, const CompileOptions& target, Inputs inputs) {
  if (inputs == Inputs::Frozen) loaded = frozen(loaded);
  if (inputs >= Inputs::Symbolic) loaded = withSymbolicExtents(loaded);
  if (inputs == Inputs::SizedByData)
    std::tie(loaded.model, loaded.inputs) = withDataExtents(loaded.model, loaded.inputs);
  return runCase(loaded, target);
}

void checkOutcome(const std::string& name, const CompileOptions& target, Inputs inputs) {
  INFO(name << " on " << describe(target) << ", with inputs "
            << inputsInWords.at(static_cast<size_t>(inputs)));
  std::string outcome;
  std::string detail;
  try {
    detail = runAs(loadCase(name), target, inputs);
    outcome = detail.empty() ? "passes" : "differs";
  } catch (const Error& error) {
    detail = error.what();
    outcome = error.kind() == ErrorKind::Unsupported ? "refused" : "fails";
  }
  const auto listed = expectedFailures().find(name);
  INFO(detail);
  CHECK(outcome == (listed == expectedFailures().end() ? "passes" : listed->second));
}

bool isGpu(const CompileOptions& target) {
  return target.target == Target::Cuda || target.target == Target::Hip;
}

/// Every `parts`th case from `part` on, so that the suite's shards share them.
void checkOnHost(size_t part, size_t parts) {
  const std::vector<std::string> names = caseNames();
  for (const CompileOptions& target : allTargets()) {
    if (isGpu(target)) continue;
    for (size_t i = part; i < names.size(); i += parts) {
      for (const Inputs inputs : {Inputs::Given, Inputs::Frozen}) checkOutcome(names[i], target, inputs);
      if (target.target != Target::Cpu) continue;
      for (const Inputs inputs : {Inputs::Symbolic, Inputs::SizedByData})
        checkOutcome(names[i], target, inputs);
    }
  }
}

bool samplesOrConvolves(const Model& model) {
  return std::ranges::any_of(
      std::array{"GridSample", "Resize", "Upsample", "Conv", "ConvTranspose"},
      [operators = model.operators()](const char* name) { return operators.contains(name); });
}

void checkOnGpus(bool samplersAndConvolutions) {
  constexpr size_t casesPerModel = 100;
  std::vector<std::vector<Case>> batches(1);
  for (const std::string& name : caseNames()) {
    if (expectedFailures().contains(name) || samplesOrConvolves(loadModel(name)) != samplersAndConvolutions)
      continue;
    if (batches.back().size() == casesPerModel) batches.emplace_back();
    batches.back().push_back(loadCase(name));
  }
  REQUIRE(!batches.front().empty());
  for (const CompileOptions& target : allTargets()) {
    if (!isGpu(target)) continue;
    for (const std::vector<Case>& batch : batches) checkOn(target, batch);
  }
}

/// How many node cases pass, of how many.
struct Tally {
  size_t passed = 0;
  size_t total = 0;

  void count(bool passes) {
    passed += passes ? 1 : 0;
    ++total;
  }
};

std::string operatorTable() {
  std::map<std::string, Tally> sets;
  std::map<std::string, Tally> operators;
  for (const std::string& name : caseNames()) {
    const bool passes = !expectedFailures().contains(name);
    sets[name.substr(0, name.find('/'))].count(passes);
    const auto used = loadModel(name).operators();
    if (used.size() == 1) operators[used.begin()->first].count(passes);
  }
  std::string text = "| set | cases | passed |\n| --- | --: | --: |\n";
  for (const auto& [set, tally] : sets)
    text += std::format("| {} | {} | {} |\n", set, tally.total, tally.passed);
  text +=
      "\n## Supported\n\n| operator | cases | passed | inputs that must be known |\n| --- | --: | --: | --- "
      "|\n";
  for (const auto& [name, known] : importer::Registry::get().operators()) {
    const Shape constant(known.inputs.constant.begin(), known.inputs.constant.end());
    text += std::format("| {} | {} | {} | {} |\n", name, operators[name].total, operators[name].passed,
                        listOf(constant));
    operators.erase(name);
  }
  text += "\n## Refused\n\nAmong the operators that have conformance cases of their own:\n\n";
  for (const auto& [name, tally] : operators) text += "- " + name + "\n";
  return text;
}

}  // namespace

TEST_CASE("conformance on ref and cpu, first quarter", "[conformance]") { checkOnHost(0, 4); }
TEST_CASE("conformance on ref and cpu, second quarter", "[conformance]") { checkOnHost(1, 4); }
TEST_CASE("conformance on ref and cpu, third quarter", "[conformance]") { checkOnHost(2, 4); }
TEST_CASE("conformance on ref and cpu, fourth quarter", "[conformance]") { checkOnHost(3, 4); }

TEST_CASE("conformance of samplers and convolutions on the GPU targets", "[conformance]") {
  checkOnGpus(true);
}

TEST_CASE("conformance of samplers and convolutions on the oldest AArch64, also for any shape",
          "[.][aarch64]") {
  for (const std::string& name : caseNames()) {
    const Model model = loadModel(name);
    const auto operators = model.operators();
    if (!samplesOrConvolves(model) && !operators.contains("RoiAlign") && !operators.contains("DeformConv") &&
        !operators.contains("AffineGrid"))
      continue;
    for (const Inputs inputs : {Inputs::Given, Inputs::Symbolic})
      checkOutcome(name, {.arch = withoutDotProducts}, inputs);
  }
}

TEST_CASE("conformance of all operators on AArch64", "[.][aarch64]") {
  for (const std::string& name : caseNames()) checkOutcome(name, {.arch = withDotProducts}, Inputs::Given);
}

// This takes minutes when emulated, so it runs only when asked for by its tag.
TEST_CASE("conformance of the other operators on the GPU targets", "[.][all-gpu-conformance]") {
  checkOnGpus(false);
}

TEST_CASE("each expected failure is a conformance case", "[conformance]") {
  const std::vector<std::string> names = caseNames();
  for (const auto& [name, outcome] : expectedFailures()) {
    INFO(name);
    CHECK(std::ranges::binary_search(names, name));
  }
}

TEST_CASE("docs/operators.md agrees with the registry and the conformance results", "[conformance]") {
  const std::string page = readFile(WARPWELD_SOURCE_DIR "/docs/operators.md");
  const std::string fresh = page.substr(0, page.find("| set |")) + operatorTable();
  if (page != fresh) std::ofstream(WARPWELD_BINARY_DIR "/operators.md") << fresh;
  INFO("copy " WARPWELD_BINARY_DIR "/operators.md over docs/operators.md");
  CHECK((page == fresh));
}

}  // namespace warpweld::test
