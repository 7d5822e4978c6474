// Samplers with vectors of channels: from interleaved planes into a planar result, or into a matmul's tile.

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/codegen/cpu/candidates.hpp"
#include "test/support/architectures.hpp"
#include "test/support/gpu.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using gpu::testing::initializer;

void checkEverySchedule(const Model& model, const NamedTensors& inputs) {
  for (const std::string& arch : runnableArchitectures()) {
    const VerifyReport report = verify(model, {.arch = arch}, {.inputs = inputs});
    INFO(arch << "\n" << report.text());
    CHECK(report.passed());
  }
  CHECK_FALSE(verifyOtherCandidates(model, {}, {.inputs = inputs}).empty());
  const Case anyShape = withSymbolicExtents(referenceCase("any shape", model, inputs));
  CHECK_THAT(runCase(anyShape, {}), Catch::Matchers::Equals(""));
}

/// The inputs of `randomInputs`, with a NaN in the image `x`, and points that reach past its edges.
NamedTensors withHoles(const Model& model, double reach) {
  NamedTensors inputs = randomInputs(model);
  if (const Tensor& x = inputs["x"]; x.type() == DataType::F32) x.mutableData<float>()[x.size() / 3] = nan;
  const Tensor points = randomTensor(DataType::F32, inputs["at"].shape(), 5, -reach, reach);
  std::copy_n(points.data<float>(), points.size(), inputs["at"].mutableData<float>());
  return inputs;
}

TEST_CASE("a sampler of many planes reads them interleaved", "[codegen][candidates]") {
  const std::string text = GENERATE(
      // Channels that are left over, and those that fill a narrower block.
      "g (float[2,17,9,11] x, float[2,10,13,2] at) => (y) { y = GridSample(x, at) }",
      R"(g (float[1,90,7,6] x, float[1,5,29,2] at) => (y) { y = GridSample<mode = "cubic">(x, at) })",
      "g (float16[1,6,4,5,6] x, float[1,3,7,9,3] at) => (y) { y = GridSample(x, at) }",
      // Other planar operands are read after the tile.
      R"(g (float[2,24,8,9] x, float[2,24,8,9] z, float[2,1,300,2] at, float[2,24,1,300] other, float[2,1,1,300] mask)
         => (y, w) {
           a = GridSample<padding_mode = "reflection">(x, at)  b = GridSample(z, at)
           y = Mul(a, other)  c = Mul(b, mask)  w = Add(y, c) })",
      R"(g (float[2,40,8,12] x, float[2,9,11,2] at) => (y)
         <int64[2] from = {3,1}, int64[2] to = {35,11}, int64[2] axes = {1,3}> {
           part = Slice(x, from, to, axes)  y = GridSample(part, at) })");
  INFO(text);
  const Model model = parse(text);
  CHECK(compile(model).prepareShapes().kernels.size() == 2);
  checkEverySchedule(model, withHoles(model, 1.2));
}

TEST_CASE("a sampler beside a norm leaves whole rows to each task", "[codegen]") {
  const Model model = parse(
      R"(g (float[1,16,9,11] x, float[1,30,40,2] at, float[1,16,30,40] z) => (y) <int64[2] axes = {2,3}> {
    a = GridSample(x, at)  mean = ReduceMean(z, axes)  b = Sub(z, mean)  y = Add(a, b) })");
  // One kernel means that the planes were not interleaved, and so that no tile sums a plane again.
  CHECK(compile(model).prepareShapes().kernels.size() == 1);
  checkEverySchedule(model, withHoles(model, 1.2));
}

TEST_CASE("a few points are sampled from the planes as they lie", "[codegen]") {
  const Model model = parse("g (float[1,64,h,w] x, float[1,1,n,2] at) => (y) { y = GridSample(x, at) }");
  const Program program = compile(model);
  const auto workspaceFor = [&](int64_t points) {
    const NamedTensors inputs{{"x", randomTensor(DataType::F32, {1, 64, 40, 50}, 1)},
                              {"at", randomTensor(DataType::F32, {1, 1, points, 2}, 2)}};
    CHECK_THAT(
        compare(program.run(inputs)["y"], compile(model, {.target = Target::Reference}).run(inputs)["y"]),
        Catch::Matchers::Equals(""));
    return program.prepare(inputs).workspaceBytes;
  };
  constexpr int64_t imageBytes = int64_t{4} * 64 * 40 * 50;
  CHECK(workspaceFor(4000) >= imageBytes);
  CHECK(workspaceFor(10) < imageBytes);
}

TEST_CASE("RoiAlign takes vectors of channels in either layout", "[codegen][candidates]") {
  const int ratio = GENERATE(0, 2, 3);
  const bool channelsLast = GENERATE(false, true);
  const Model model = parse(std::format(
      R"(g (float[2,{}] x, float[9,4] at) => (y) <int64[9] images = {{0,1,1,0,1,0,0,1,1}}> {{
           planes = Transpose<perm = [{}]>(x)
           y = RoiAlign<output_height = 5, output_width = 7, sampling_ratio = {}>(planes, at, images) }})",
      channelsLast ? "10,12,40" : "40,10,12", channelsLast ? "0,3,1,2" : "0,1,2,3", ratio));
  CAPTURE(ratio, channelsLast);
  checkEverySchedule(model, withHoles(model, 14));
}

Model deformConv(int64_t channels, int64_t filters, int64_t groups, int64_t offsetGroups, int64_t height) {
  return parse(std::format(
      R"(g (float[2,{0},{1},23] x, float[2,{2},{1},12] at, float[2,{3},{1},12] mask) => (y) <{4}> {{
           sum = DeformConv<pads = [1,1,1,1], strides = [1,2], group = {5}, offset_group = {6}>(x, w, at, , mask)
           y = Relu(sum) }})",
      channels, height, 18 * offsetGroups, 9 * offsetGroups,
      initializer("float", {filters, channels / groups, 3, 3}, "w"), groups, offsetGroups));
}

TEST_CASE("a deformable conv is right however its groups and offset groups fall", "[codegen][candidates]") {
  const auto [channels, filters, groups, offsetGroups] = GENERATE(table<int, int, int, int>({{40, 70, 1, 1},
                                                                                             {75, 8, 1, 1},
                                                                                             {24, 20, 1, 3},
                                                                                             {32, 64, 4, 2},
                                                                                             {12, 36, 2, 3},
                                                                                             {5, 5, 5, 1},
                                                                                             {4, 18, 1, 4}}));
  CAPTURE(channels, filters, groups, offsetGroups);
  const Model model = deformConv(channels, filters, groups, offsetGroups, 7);
  checkEverySchedule(model, withHoles(model, 3));
}

TEST_CASE("a deformable conv never stores its columns", "[codegen]") {
  const auto [groups, offsetGroups] = GENERATE(table<int, int>({{1, 1}, {2, 3}, {24, 1}, {1, 24}}));
  constexpr int64_t columnBytes = int64_t{4} * 2 * 24 * 9 * 500 * 12;
  CHECK(compile(deformConv(24, 24, groups, offsetGroups, 500)).prepareShapes().workspaceBytes <
        columnBytes / 2);
}

}  // namespace
}  // namespace warpweld::test
