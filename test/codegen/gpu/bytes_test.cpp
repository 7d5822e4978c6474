// Convs and matmuls of 8-bit operands on GPUs.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/support/gpu.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("every GPU's instruction for bytes gives the exact sums", "[gpu][quantized]") {
  const auto [arch, firstSeed, unit] = GENERATE(table<std::string, unsigned, std::string>({
      {"sm_90", 0, "int8 tensor cores"},
      {"sm_75", 12, "dot products of 4 bytes"},
      {"gfx942", 20, "int8 matrix cores"},
      {"gfx1100", 30, "dot products of 4 bytes"},
  }));
  const CompileOptions options = emulated(arch.starts_with("sm") ? Target::Cuda : Target::Hip, arch);
  std::vector<test::Case> cases;
  for (unsigned seed = firstSeed; seed < firstSeed + 6; ++seed)
    cases.push_back(test::quantizedContraction(seed, seed % 6 == 5 ? 1 : 16));
  test::checkOn(options, cases);
  std::string schedules;
  for (const KernelInfo& kernel : compile(cases.front().model, options).prepare(cases.front().inputs).kernels)
    schedules += kernel.schedule;
  CHECK_THAT(schedules, ContainsSubstring(unit));
  CHECK(test::runCase(test::withSymbolicExtents(cases.front()), options).empty());
}

TEST_CASE("GEMMs of bytes and of bf16 compile for real, with no local memory",
          "[gpu][toolchain][quantized]") {
  const std::string arch = GENERATE("sm_75", "sm_90", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100");
  const Model model =
      test::parse(R"(g (uint8[256,128] x, int8[128,64] w, float[256,64] a, float[64,64] b) => (y, z) {
    y = MatMulInteger(x, w)  z = MatMul(a, b) })");
  const CompileOptions options{.target = arch.starts_with("sm") ? Target::Cuda : Target::Hip,
                               .arch = arch,
                               .precision = Precision::BF16};
  int gemms = 0;
  for (const KernelInfo& kernel : compile(model, options).prepareShapes().kernels) {
    INFO(arch << " " << kernel.name << " " << kernel.schedule);
    CHECK_THAT(kernel.resources, ContainsSubstring("registers, 0 B local"));
    gemms += kernel.schedule.starts_with("GEMM") ? 1 : 0;
  }
  CHECK(gemms >= 2);
}

}  // namespace
}  // namespace warpweld::gpu::testing
