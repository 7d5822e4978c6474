#include "test/support/gpu.hpp"

#include <llvm/Support/FileSystem.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <fstream>
#include <mutex>
#include <random>
#include <set>
#include <sstream>

#include "compiler/reference/elements.hpp"
#include "test/support/targets.hpp"

namespace warpweld::gpu::testing {
namespace {

/// The options for a real GPU of that vendor, if the command line chose one.
std::optional<CompileOptions> hardwareFor(Target target) {
  for (const CompileOptions& options : test::allTargets()) {
    if (options.target != target || options.emulate) continue;
    // check-gpu looks for this line, to tell these tests from those that only the emulator can run.
    static std::once_flag announced;
    std::call_once(announced, [] { std::puts("using the GPU"); });
    return options;
  }
  return std::nullopt;
}

}  // namespace

CompileOptions emulated(Target target, const std::string& arch) {
  return {.target = target, .arch = arch, .emulate = true, .cache = false};
}

std::vector<CompileOptions> gpusUnderTest() {
  for (const Target target : gpuTargets)
    if (const std::optional<CompileOptions> hardware = hardwareFor(target)) return {*hardware};
  return {emulated(Target::Cuda), emulated(Target::Hip)};
}

Tensor smallNumbers(DataType type, const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(static_cast<size_t>(elementCount(shape)));
  for (double& value : values) value = static_cast<double>(random() % 7) - 3;
  return reference::fromVector(type, shape, values);
}

NamedTensors smallInputs(const Model& model, const std::map<std::string, int64_t>& dims) {
  NamedTensors inputs;
  for (const ValueInfo& input : model.inputs()) {
    Shape shape;
    for (const Dimension& dimension : input.shape)
      shape.push_back(dimension.extent >= 0 ? dimension.extent : dims.at(dimension.name));
    if (!input.hasDefault)
      inputs.add(input.name, smallNumbers(input.type, shape, static_cast<unsigned>(inputs.size())));
  }
  return inputs;
}

std::string initializer(const std::string& type, const Shape& shape, const std::string& name) {
  std::string extents;
  std::string values;
  for (const int64_t extent : shape) extents += std::format("{}{}", extents.empty() ? "" : ",", extent);
  for (const double value : elementsOf(smallNumbers(DataType::F32, shape, 99)))
    values += std::format("{}{}", values.empty() ? "" : ",", value);
  return std::format("{}[{}] {} = {{{}}}", type, extents, name, values);
}

std::vector<double> elementsOf(const Tensor& tensor) { return reference::toVector<double>(tensor); }

std::string compareWithReference(const Model& model, const CompileOptions& options,
                                 const NamedTensors& inputs, double tolerance) {
  const NamedTensors expected = compile(model, {.target = Target::Reference}, inputs).run(inputs);
  const Program program = compile(model, options, inputs);
  std::string schedules;
  for (const KernelInfo& kernel : program.prepare(inputs).kernels)
    schedules += std::format("{}; {}\n", kernel.schedule, kernel.resources);
  INFO((options.target == Target::Cuda ? "cuda " : "hip ") << options.arch << "\n" << schedules);
  CompileOptions real = options;
  real.arch.clear();
  real.emulate = false;
  const Program tested = hardwareFor(options.target) ? compile(model, real, inputs) : program;
  for (const auto& [name, tensor] : tested.run(inputs)) {
    const std::vector<double> actual = elementsOf(tensor);
    const std::vector<double> wanted = elementsOf(expected[name]);
    auto agrees = [&](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * (1 + std::abs(b));
    };
    REQUIRE(actual.size() == wanted.size());
    const auto [got, want] = std::ranges::mismatch(actual, wanted, agrees);
    if (got != actual.end())
      FAIL(std::format("element {} of {} is {}, not {}", got - actual.begin(), name, *got, *want));
  }
  return schedules;
}

void checkSchedule(const std::string& text, const std::string& schedule, double tolerance) {
  INFO(text.substr(0, 200));
  const Model model = Model::fromText(text);
  for (const Target target : gpuTargets) {
    CHECK_THAT(compareWithReference(model, emulated(target), smallInputs(model), tolerance),
               Catch::Matchers::ContainsSubstring(schedule));
  }
}

std::vector<std::string> sourcesOf(const Model& model, CompileOptions options) {
  llvm::SmallString<128> folder;
  REQUIRE_FALSE(llvm::sys::fs::createUniqueDirectory("warpweld-sources", folder));
  options.dumpFolder = folder.c_str();
  compile(model, options);
  std::vector<std::string> sources;
  for (const std::filesystem::path& path :
       std::set<std::filesystem::path>(std::filesystem::directory_iterator(options.dumpFolder), {})) {
    if (path.extension() != (options.target == Target::Cuda ? ".cu" : ".hip")) continue;
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    sources.push_back(text.str());
  }
  std::filesystem::remove_all(options.dumpFolder);
  return sources;
}

}  // namespace warpweld::gpu::testing
