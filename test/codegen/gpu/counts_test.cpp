// What the emulator counts, on kernels whose counts follow from their shapes.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <format>

#include "driver/compile/compile.hpp"
#include "runtime/gpu/emulator/access_counter.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

GpuCounts countsOf(const std::string& text, const CompileOptions& options) {
  const Model model = Model::fromText(text);
  const std::vector<KernelInfo> kernels = compile(model, options).profile(smallInputs(model), 1);
  REQUIRE(kernels.size() == 1);
  REQUIRE(kernels.front().counts.has_value());
  return kernels.front().counts.value_or(GpuCounts());
}

TEST_CASE("a dense kernel uses all of its sectors, and a strided one a part", "[gpu]") {
  const Target target = GENERATE(Target::Cuda, Target::Hip);
  const GpuCounts dense = countsOf("g (float[4096] x) => (y) { y = Relu(x) }", emulated(target));
  CHECK(dense.askedBytes == 2 * 4096 * 4);
  CHECK(dense.sectorBytes == dense.askedBytes);
  CHECK(dense.requests == 2 * 1024 / (target == Target::Cuda ? 32 : 64));
  CHECK(dense.distinctBytes == dense.askedBytes);
  CHECK(dense.worstConflict == 0);
  CHECK(dense.barriers == 0);
  const GpuCounts strided = countsOf(
      "g (float[4096,8] x) => (y) <int64 first = {0}> { y = Gather<axis = 1>(x, first) }", emulated(target));
  CHECK(strided.askedBytes == 2 * 4096 * 4);
  CHECK(strided.sectorBytes == 4096 * (32 + 4));
}

TEST_CASE("a sampler reads a picture of bytes as words, and a block takes a patch", "[gpu]") {
  const std::string text = R"(g (uint8[1,40,70,3] picture, float[1,16,64,2] at, float[16,1,1] rows) => (y) {
    planes = Transpose<perm = [0,3,1,2]>(picture)  real = Cast<to = 1>(planes)
    grid = Mul(at, rows)  y = GridSample(real, grid) })";
  const Model model = Model::fromText(text);
  CHECK(compareWithReference(model, emulated(Target::Cuda), smallInputs(model), 1e-3).find("in patches") !=
        std::string::npos);
  // For each warp: two loads for the grid, three words in each of two rows where there were twelve bytes, and
  // three stores.
  CHECK(countsOf(text, emulated(Target::Cuda)).requests == 16 * 64 / 32 * (2 + 2 * 3 + 3));
}

TEST_CASE("a Resize reads a picture of bytes as words", "[gpu]") {
  const int channels = GENERATE(3, 4);
  const Model model = Model::fromText(std::format(
      R"(g (uint8[1,60,101,{0}] picture) => (y) <int64[4] sizes = {{1,{0},17,23}}> {{
    planes = Transpose<perm = [0,3,1,2]>(picture)  real = Cast<to = 1>(planes)
    y = Resize<mode = "linear", antialias = 1>(real, , , sizes) }})",
      channels));
  compareWithReference(model, emulated(Target::Hip), smallInputs(model), 1e-3);
  const std::string source = sourcesOf(model, emulated(Target::Cuda)).at(0);
  CHECK(source.find("p0000[") == std::string::npos);
}

TEST_CASE("lanes conflict where they want different words of one bank", "[gpu]") {
  const auto [bytes, stride, ways] = GENERATE(table<unsigned, size_t, int>(
      {{4, 4, 1}, {4, 0, 1}, {4, 8, 2}, {4, 128, 32}, {4, 132, 1}, {2, 2, 1}, {16, 16, 1}, {16, 64, 4}}));
  alignas(128) std::array<char, 8192> shared{};
  emulator::ww_machine machine{};
  const emulator::ww_entry entry{
      .machine = &machine, .sharedBegin = shared.data(), .sharedEnd = shared.data() + shared.size()};
  emulator::AccessCounter counter(entry, 32);
  for (; machine.thread.x < 32; ++machine.thread.x)
    counter.add(1, &shared.at(machine.thread.x * stride), bytes);
  counter.endRequests();
  CHECK(counter.counts().worstConflict == ways);
  CHECK(counter.counts().sectorBytes == 0);
}

TEST_CASE("a GEMM has a barrier for each step, and no conflict over two ways", "[gpu]") {
  const std::string arch = GENERATE("sm_90", "gfx942", "gfx1100");
  const std::string type = GENERATE("float", "float16");
  const GpuCounts counts =
      countsOf(std::format("g ({0}[32,64] a, {0}[64,32] b) => (y) {{ y = MatMul(a, b) }}", type),
               emulated(arch.starts_with("sm") ? Target::Cuda : Target::Hip, arch));
  // Two more follow the loop.
  CHECK(counts.barriers == (type == "float" ? 4 : 2) + 2);
  CHECK(counts.worstConflict >= 1);
  CHECK(counts.worstConflict <= 2);
}

TEST_CASE("a split sum is one launch, whose bits do not depend on the order of its blocks", "[gpu]") {
  const Model model =
      Model::fromText("g (float[20,3000] a, float[3000,24] b) => (y) { t = Tanh(a)  y = MatMul(t, b) }");
  const NamedTensors inputs = smallInputs(model);
  const Program program = compile(model, emulated(GENERATE(Target::Cuda, Target::Hip)));
  const std::vector<KernelInfo> kernels = program.prepare(inputs).kernels;
  REQUIRE(kernels.size() == 2);
  CHECK(kernels.back().schedule.find("split") != std::string::npos);
  const std::vector<double> first = elementsOf(program.run(inputs)[0]);
  const EmulatorSettings reversed({.reverseThreads = true});
  CHECK(elementsOf(program.run(inputs)[0]) == first);
}

}  // namespace
}  // namespace warpweld::gpu::testing
