// Convs and matmuls of 8-bit and bf16 operands, on each instruction that the processor has for them.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "runtime/base/cpu_features.hpp"
#include "test/codegen/cpu/candidates.hpp"
#include "test/support/architectures.hpp"
#include "test/support/files.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// With one for AVX-VNNI, if the processor can run that.
std::vector<std::string> architectures() {
  std::vector<std::string> names = runnableArchitectures();
  if (lackedFeatures(cpu::requiredFeatures(cpu::describeMachine("alderlake")), hostCpuFeatures()).empty())
    names.emplace_back("alderlake");
  return names;
}

std::string schedulesOf(const Model& model, const CompileOptions& options) {
  std::string text;
  for (const KernelInfo& kernel : compile(model, options).prepareShapes().kernels)
    text += kernel.name + ": " + kernel.schedule + "\n";
  return text;
}

std::string assemblyOf(const Model& model, CompileOptions options) {
  const TemporaryFolder folder;
  options.dumpFolder = folder.path();
  compile(model, options);
  std::string text;
  for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
    if (file.path().extension() == ".s") text += readFile(file.path());
  }
  return text;
}

/// Rows of 255 by columns of `weight`, with a zero point of 0.
Model fullProduct(int weight) {
  const Tensor weights = tensorOf(DataType::I8, {64, 32}, Numbers(size_t{64} * 32, weight));
  const Tensor varied = tensorOf(DataType::I8, {1}, {1});
  weights.strided({1}, {1}, weights.size() - 1).copyFrom(varied);
  return parse(std::format("g (uint8[12,64] x) => (y) <{}> {{ y = MatMulInteger(x, w) }}",
                           initializerOf("w", weights)));
}

}  // namespace

TEST_CASE("quantised convs and matmuls are exact on every instruction", "[contraction][quantized]") {
  const std::vector<std::string> names = architectures();
  for (unsigned seed = 0; seed < 120; ++seed) {
    const Case drawn = quantizedContraction(seed);
    const CompileOptions options{.arch = names[seed % names.size()]};
    INFO(seed << " " << options.arch << " " << drawn.name);
    CHECK(runCase(seed % 5 == 0 ? withSymbolicExtents(drawn) : drawn, options).empty());
    if (seed % 7 == 0) verifyOtherCandidates(drawn.model, options, {.inputs = drawn.inputs});
  }
}

TEST_CASE("sums of bytes never saturate", "[contraction][quantized]") {
  const int weight = GENERATE(-128, 127, -64, 64, 65);
  Numbers expected(size_t{12} * 32, 64.0 * 255 * weight);
  for (size_t last = 31; last < expected.size(); last += 32) expected[last] += 255.0 * (1 - weight);
  const Case full = caseOf("full", fullProduct(weight), {Numbers(size_t{12} * 64, 255)}, {expected});
  for (const std::string& arch : architectures()) CHECK(runCase(full, {.arch = arch}).empty());
}

TEST_CASE("each processor gets its own dot product", "[contraction][quantized]") {
  CHECK_THAT(assemblyOf(fullProduct(100), {.arch = "znver4"}), ContainsSubstring("vpdpbusd\t%zmm"));
  CHECK_THAT(assemblyOf(fullProduct(100), {.arch = "alderlake"}), ContainsSubstring("{vex}\tvpdpbusd\t%ymm"));
  CHECK_THAT(assemblyOf(fullProduct(100), {.arch = "x86-64-v3"}),
             ContainsSubstring("vpmaddwd") && !ContainsSubstring("vpmaddubsw"));
  CHECK_THAT(assemblyOf(fullProduct(64), {.arch = "x86-64-v3"}), ContainsSubstring("vpmaddubsw"));
  CHECK_THAT(assemblyOf(fullProduct(100), {.arch = "aarch64"}),
             ContainsSubstring("smull") && !ContainsSubstring("sdot"));
  CHECK_THAT(assemblyOf(fullProduct(100), {.arch = "neoverse-n1"}),
             ContainsSubstring("\tsdot\tv") && !ContainsSubstring("smull"));
  const Model floats = parse("g (float[12,64] x, float[64,32] w) => (y) { y = MatMul(x, w) }");
  CHECK_THAT(assemblyOf(floats, {.arch = "znver4", .precision = Precision::BF16}),
             ContainsSubstring("vdpbf16ps"));
}

TEST_CASE("bf16 gives exact sums of small whole numbers, and a NaN reaches only its window",
          "[contraction]") {
  const std::string constant = initializerOf("w", randomTensor(DataType::I8, {24, 5, 3, 3}, 1, -4, 4));
  const std::string graph =
      GENERATE_COPY(std::format("g (float[2,5,9,20] x) => (y) <{}> {{ f = Cast<to = 1>(w)  y = Conv<pads = "
                                "[1,1,1,1], strides = [2,1]>(x, f) }}",
                                constant),
                    std::format("g (float[1,24,6,7] x) => (y) <{}> {{ f = Cast<to = 1>(w)  r = Relu(x)  y = "
                                "ConvTranspose<strides = [2,2]>(r, f) }}",
                                constant),
                    std::string("g (float[3,17,33] x, float[3,33,21] w) => (y) { y = MatMul(x, w) }"),
                    std::string("g (float[1,16,5,9] x, float[1,16,1,1] s, float[20,16,1,1] w) => (y) { p = "
                                "Mul(x, s)  y = Conv(p, w) }"));
  const Model model = parse(graph);
  NamedTensors inputs;
  for (const auto& [name, tensor] : randomInputs(model))
    inputs.add(name, tensorOf(DataType::F32, tensor.shape(),
                              numbersOf(randomTensor(DataType::I8, tensor.shape(), 2, -4, 4))));
  inputs["x"].mutableData<float>()[100] = NAN;
  Case whole = referenceCase(graph, model, inputs);
  whole.tolerance = Tolerance{};
  const CompileOptions options{.disabledPasses = {"winograd"}, .precision = Precision::BF16};
  CHECK(runCase(whole, options).empty());
  CHECK(runCase(withSymbolicExtents(whole), options).empty());
  CHECK_THAT(schedulesOf(model, {.arch = "znver4", .precision = Precision::BF16}),
             ContainsSubstring("2 bf16"));
  verifyOtherCandidates(model, options, {.inputs = inputs});
}

TEST_CASE("bf16 leaves a sampling grid in f32", "[contraction]") {
  const Model model = parse(R"(g (float[1,8,9,9] x, float[8,8,1,1] a, float[2,8,1,1] b) => (y) {
    hidden = Conv(x, a)  active = Relu(hidden)  flow = Conv(active, b)
    grid = Transpose<perm = [0,2,3,1]>(flow)  y = GridSample(x, grid) })");
  std::map<std::string, bool> isRounded;
  for (const KernelInfo& kernel :
       compile(model, {.arch = "znver4", .precision = Precision::BF16}).prepareShapes().kernels)
    isRounded[kernel.nodes.front()] |= kernel.schedule.find("bf16") != std::string::npos;
  CHECK(isRounded.at("hidden"));
  CHECK_FALSE(isRounded.at("flow"));
}

TEST_CASE("a processor without bf16 says so, and runs in f32", "[contraction]") {
  const Model model = parse("g (float[8,8] x) => (y) { y = MatMul(x, x) }");
  std::vector<std::string> warnings;
  const CompileOptions options{.arch = "x86-64-v2",
                               .onWarning = [&](const std::string& text) { warnings.push_back(text); },
                               .precision = Precision::BF16};
  const Tensor x = tensorOf(DataType::F32, {8, 8}, Numbers(64, 1 + 0x1p-9));
  CHECK(compile(model, options).run({{"x", x}})["y"].data<float>()[0] == 8 * (1 + 0x1p-8F + 0x1p-18F));
  CHECK(warnings ==
        std::vector<std::string>{"the model runs in f32, not in bf16: x86-64-v2 lacks AVX512-BF16"});
}

}  // namespace warpweld::test
