// `.ww` files for AArch64, run under qemu-user. These are hidden from the other ctests, since they need
// `./dev aarch64`.

#include "test/support/aarch64.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/support/files.hpp"
#include "test/support/numeric.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Rows of `type` by columns of `weight`. The last weight is 1, so that they are not one repeated number.
Model byteProduct(DataType type, int weight) {
  Numbers weights(size_t{64} * 32, weight);
  weights.back() = 1;
  return parse(std::format("g ({} x) => (y) <{}> {{ y = MatMulInteger(x, w) }}", textOf(type, {12, 64}),
                           initializerOf("w", tensorOf(DataType::I8, {64, 32}, weights))));
}

bool usesSdot(const Compilation& compilation) {
  return std::ranges::any_of(compilation.kernels, [](const KernelInfo& kernel) {
    return kernel.schedule.find("4 signed bytes") != std::string::npos;
  });
}

}  // namespace

TEST_CASE("quantised convs and matmuls are exact on AArch64", "[.][aarch64]") {
  int withSdot = 0;
  for (unsigned seed = 0; seed < 80; ++seed) {
    const Case drawn = quantizedContraction(seed);
    const CompileOptions options{.arch = seed % 4 == 0 ? withoutDotProducts : withDotProducts};
    INFO(seed << " " << options.arch << " " << drawn.name);
    CHECK(runCase(seed % 5 == 0 ? withSymbolicExtents(drawn) : drawn, options).empty());
    if (usesSdot(compile(drawn.model, options).prepare(drawn.inputs))) ++withSdot;
  }
  CHECK(withSdot >= 20);
}

TEST_CASE("sdot is exact at the ends of both 8-bit ranges", "[.][aarch64]") {
  const int level = GENERATE(-128, 127, 0, 255);
  const int weight = GENERATE(-128, 127);
  const Model model = byteProduct(level == 0 || level == 255 ? DataType::U8 : DataType::I8, weight);
  Numbers expected(size_t{12} * 32, 64.0 * level * weight);
  for (size_t last = 31; last < expected.size(); last += 32) expected[last] += level * (1 - weight);
  const Case full = caseOf("full", model, {Numbers(size_t{12} * 64, level)}, {expected});
  CHECK(usesSdot(compile(model, {.arch = withDotProducts}).prepareShapes()));
  CHECK(runCase(full, {.arch = withDotProducts}).empty());
}

TEST_CASE("an AArch64 processor gets the best code that it can run", "[.][aarch64]") {
  const Model model = byteProduct(DataType::U8, 100);
  const NamedTensors inputs = randomInputs(model);
  const Tensor expected = referenceCase("product", model, inputs).expected[0];
  const Program fast = compile(model, {.arch = withDotProducts});
  CHECK_THROWS_WITH(runOnAarch64(fast, inputs, withoutDotProducts),
                    ContainsSubstring("this processor lacks dotprod"));
  const Program foreign = compile(model, {.arch = "x86-64-v2"});
  CHECK_THROWS_WITH(runOnAarch64(foreign, inputs, withDotProducts),
                    ContainsSubstring("this processor is aarch64"));
  const Program all = Program::combine({foreign, fast, compile(model, {.arch = "aarch64"})});
  for (const char* processor : {withDotProducts, withoutDotProducts})
    CHECK(compare(runOnAarch64(all, inputs, processor)[0], expected).empty());
}

TEST_CASE("one file for AArch64 runs every size in its ranges", "[.][aarch64]") {
  const Model model = parse(std::format(R"(g (float[1,3,h,w] x, float[1,h,w,2] grid) => (y, z)
      <{}, float[4] scales = {{1, 1, 2, 2}}> {{
    warped = GridSample<padding_mode = "border">(x, grid)
    mixed = Conv<pads = [1,1,1,1]>(warped, k)
    y = Resize<mode = "linear">(mixed, , scales)
    z = Softmax(mixed) }})",
                                        initializerOf("k", randomTensor(DataType::F32, {8, 3, 3, 3}, 1))));
  const Program program = compile(model, {.arch = "aarch64", .dimRanges = {{"h", {2, 70}}, {"w", {2, 70}}}});
  const auto inputsOf = [](int64_t height, int64_t width) {
    return NamedTensors{{"x", randomTensor(DataType::F32, {1, 3, height, width}, 2)},
                        {"grid", randomTensor(DataType::F32, {1, height, width, 2}, 3)}};
  };
  for (const auto& [height, width] : {std::pair(2, 2), {5, 3}, {9, 17}, {33, 64}, {70, 70}}) {
    const Case sized = referenceCase("ranged", model, inputsOf(height, width));
    const NamedTensors outputs = runOnAarch64(program, sized.inputs, withoutDotProducts);
    INFO(height << "x" << width);
    for (size_t i = 0; i < outputs.size(); ++i) CHECK(compare(outputs[i], sized.expected[i]).empty());
  }
  CHECK_THROWS_WITH(runOnAarch64(program, inputsOf(71, 2), withoutDotProducts),
                    ContainsSubstring("has no code for"));
}

}  // namespace warpweld::test
