#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include <warpweld/verify.hpp>

#include "compiler/reference/elements.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("GPU pointwise kernels use vectors, and a tail for the rest", "[gpu]") {
  checkSchedule("g (float[4099] a, float[4099] b) => (y) { y = Mul(a, b) }", "vectors of 4; a tail");
  checkSchedule("g (float16[8,512] a, float16[512] b) => (y) { y = Add(a, b) }", "vectors of 8");
  checkSchedule("g (int8[4096] a, int8[4096] b) => (y) { y = Less(a, b) }", "vectors of 16");
  checkSchedule("g (double[66,30] a, double[66,1] b) => (y) { y = Sub(a, b) }", "vectors of 2");
  checkSchedule("g (float[65,31] a, float[31] b) => (y) { y = Max(a, b) }", "a thread an element");
}

TEST_CASE("GPU vectors are not used where a view leaves them misaligned", "[gpu]") {
  checkSchedule(R"(g (float[40,67] x) => (y) <int64[1] from = {1}, int64[1] to = {65}, int64[1] axis = {1}> {
    s = Slice(x, from, to, axis)
    y = Concat<axis = 1>(x, s, s) })",
                "vectors of 4");
}

TEST_CASE("a GPU sampler loops over the channels", "[gpu]") {
  checkSchedule(R"(g (float[2,6,9,11] x, float[2,13,21,2] at) => (y) <float k = {0.3}> {
    grid = Mul(at, k)
    y = GridSample(x, grid) })",
                "in a loop of 6", 1e-5);
}

TEST_CASE("GPU Resize goes axis by axis", "[gpu]") {
  checkSchedule(R"(g (float[1,3,20,30] x) => (y) <int64[4] sizes = {1,3,40,60}> {
    y = Resize<mode = "cubic">(x, , , sizes) })",
                "separable", 1e-5);
  checkSchedule(R"(g (float[1,2,70,333] x) => (y) <int64[4] sizes = {1,2,7,31}> {
    y = Resize<mode = "linear", antialias = 1>(x, , , sizes) })",
                "separable", 1e-5);
  checkSchedule(R"(g (float[1,9,10,16] x) => (y) <int64[4] sizes = {1,20,23,16}> {
    y = Resize<mode = "cubic">(x, , , sizes) })",
                "separable", 1e-5);
}

TEST_CASE("GPU reductions share their terms among lanes", "[gpu]") {
  const int length = GENERATE(9, 50, 257, 3000);
  checkSchedule(std::format("g (float[7,{}] x) => (y) {{ y = Softmax(x) }}", length), "lanes a reduction",
                1e-5);
  checkSchedule(
      std::format(
          R"(g (int64[3,{0}] x, double[{0},5] z) => (y, w) <int64[1] last = {{1}}, int64[1] first = {{0}}> {{
    y = ReduceSum(x, last)
    w = ReduceMax(z, first) }})",
          length),
      "lanes a reduction");
}

TEST_CASE("a GPU reduction across memory keeps neighbouring threads on neighbouring results", "[gpu]") {
  checkSchedule("g (float[300,70] x) => (y) <int64[1] axes = {0}> { y = ReduceSum(x, axes) }", "32 lanes");
  checkSchedule("g (float[2,100,37] x) => (y) { y = Softmax<axis = 1>(x) }", "8 lanes", 1e-5);
}

TEST_CASE("a long GPU reduction is shared among blocks", "[gpu]") {
  const Model model = Model::fromText(std::format(R"(g (float[2,{}] x) => (y) <int64[1] axes = {{1}}> {{
    total = ReduceSum(x, axes)
    y = Sub(x, total) }})",
                                                  GENERATE(65536, 50021)));
  for (const Target target : gpuTargets) {
    const std::string schedules = compareWithReference(model, emulated(target), smallInputs(model));
    CHECK_THAT(schedules, ContainsSubstring("8 blocks"));
  }
}

TEST_CASE("GPU transposes pass through tiles", "[gpu]") {
  checkSchedule(R"(g (float[3,45,70] x, float[3,70,45] b) => (y) {
    t = Transpose<perm = [0,2,1]>(x)
    y = Add(t, b) })",
                "transposed in tiles");
  checkSchedule("g (int8[33,2,64] x) => (y) { y = Transpose<perm = [2,1,0]>(x) }", "transposed in tiles");
}

TEST_CASE("GPU depthwise conv has a kernel of its own", "[gpu]") {
  checkSchedule(std::format(R"(g (float[1,16,67,64] x) => (y) <{}> {{
    y = Conv<group = 16, pads = [1,1,1,1]>(x, w) }})",
                            initializer("float", {16, 1, 3, 3}, "w")),
                "depthwise in strips of 4");
  checkSchedule(std::format(R"(g (float[1,70,45,32] x) => (y) <{}> {{
    t = Transpose<perm = [0,3,1,2]>(x)
    c = Conv<group = 32, pads = [2,2,2,2], strides = [2,2]>(t, w)
    y = MaxPool<kernel_shape = [2,2]>(c) }})",
                            initializer("float", {32, 1, 5, 5}, "w")),
                "depthwise in strips of 2, vectors of 4");
  checkSchedule(
      "g (float[2,3,9,8] x, float[6,1,2,3] w) => (y) { y = Conv<group = 3, dilations = [2,1]>(x, w) }",
      "depthwise");
}

/// Shapes that leave every kind of tile partly filled, with every way of loading one.
std::vector<std::string> contractions() {
  auto conv = [](const std::string& input, const Shape& filter, const std::string& call) {
    return std::format("g ({} x) => (y) <{}> {{ {} }}", input, initializer("float", filter, "w"), call);
  };
  const std::string channelsLast = "t = Transpose<perm = [0,3,1,2]>(x)\n";
  return {
      "g (float[3,37,29] a, float[3,29,21] b) => (y) { y = MatMul(a, b) }",
      "g (float[40,36] a, float[44,40] b, float[44] c) => (y) { y = Gemm<transA = 1, transB = 1>(a, b, c) }",
      conv("float[2,9,1500]", {1500, 12}, "y = MatMul(x, w)"),
      conv("float[2,3,19,17]", {10, 3, 3, 3},
           "c = Conv<pads = [1,2,0,1], strides = [2,1]>(x, w)\ny = Relu(c)"),
      conv("float[1,24,6,10]", {20, 24, 1, 1}, "y = Conv(x, w)"),
      conv("float[1,9,11,16]", {24, 8, 3, 3},
           channelsLast + "c = Conv<group = 2, dilations = [2,1], pads = [2,1,2,1]>(t, w)\ny = "
                          "MaxPool<kernel_shape = [1,2]>(c)"),
      conv("float[1,5,6,12]", {12, 5, 3, 4},
           channelsLast +
               "y = ConvTranspose<strides = [2,3], pads = [1,0,0,2], output_padding = [1,0]>(t, w)"),
      conv("float[1,4,7]", {4, 6, 3}, "y = ConvTranspose<strides = [2], dilations = [2]>(x, w)"),
  };
}

TEST_CASE("GPU conv and matmul run as implicit GEMMs", "[gpu]") {
  for (const std::string& text : contractions()) checkSchedule(text, "on FMAs");
}

TEST_CASE("GPU GEMMs with few results are split along the depth", "[gpu]") {
  checkSchedule(contractions()[2], "split");
}

TEST_CASE("every GPU matrix unit multiplies rightly", "[gpu]") {
  const auto [target, arch, precision, unit] = GENERATE(table<Target, std::string, Precision, std::string>({
      {Target::Cuda, "sm_75", Precision::F16, "f16 tensor cores"},
      {Target::Cuda, "sm_90", Precision::F16, "f16 tensor cores"},
      {Target::Cuda, "sm_80", Precision::Tf32, "tf32 tensor cores"},
      {Target::Hip, "gfx942", Precision::F16, "f16 matrix cores"},
      {Target::Cuda, "sm_90", Precision::BF16, "bf16 tensor cores"},
      {Target::Hip, "gfx942", Precision::BF16, "bf16 matrix cores"},
  }));
  CompileOptions options = emulated(target, arch);
  options.precision = precision;
  for (const std::string& text : contractions()) {
    INFO(text.substr(0, 80));
    const Model model = Model::fromText(text);
    CHECK_THAT(compareWithReference(model, options, smallInputs(model)), ContainsSubstring(unit));
  }
}

TEST_CASE("every GPU tile size multiplies rightly", "[gpu]") {
  const auto [rows, columns, tile] = GENERATE(table<int, int, std::string>({{8100, 125, "128x64"},
                                                                            {8100, 60, "64x64"},
                                                                            {16000, 32, "128x32"},
                                                                            {8100, 30, "64x32"},
                                                                            {30, 8100, "32x64"},
                                                                            {16000, 12, "128x16"}}));
  const Model model = Model::fromText(
      std::format("g (float[{},16] a, float[16,{}] b) => (y) {{ y = MatMul(a, b) }}", rows, columns));
  for (auto [target, precision] : {std::pair(Target::Cuda, Precision::F32),
                                   {Target::Cuda, Precision::F16},
                                   {Target::Hip, Precision::F16}}) {
    CompileOptions options = emulated(target);
    options.precision = precision;
    CHECK_THAT(compareWithReference(model, options, smallInputs(model)),
               ContainsSubstring("tiles of " + tile));
  }
}

TEST_CASE("an f16 file uses matrix units with no flag, if the GPU has them", "[gpu]") {
  const Model model = Model::fromText("g (float16[40,64] a, float16[64,24] b) => (y) { y = MatMul(a, b) }");
  const NamedTensors inputs = smallInputs(model);
  CHECK_THAT(compareWithReference(model, emulated(Target::Cuda), inputs),
             ContainsSubstring("f16 tensor cores"));
  CHECK_THAT(compareWithReference(model, emulated(Target::Hip), inputs),
             ContainsSubstring("f16 matrix cores"));
  CHECK_THAT(compareWithReference(model, emulated(Target::Hip, "gfx1100"), inputs),
             ContainsSubstring("on FMAs"));
}

TEST_CASE("gfx90a's matrix cores, which flush f16 subnormals, are used only when asked for", "[gpu]") {
  const Model model = Model::fromText("g (float16[40,64] a, float16[64,24] b) => (y) { y = MatMul(a, b) }");
  const NamedTensors inputs{{"a", reference::filled(DataType::F16, {40, 64}, 0x1p-16).dense()},
                            {"b", reference::filled(DataType::F16, {64, 24}, 1024).dense()}};
  const auto resultOn = [&](const std::string& arch, Precision precision) {
    CompileOptions options = emulated(Target::Hip, arch);
    options.precision = precision;
    CHECK(verify(model, options, {.inputs = inputs}).kernelsAreRight());
    return elementsOf(compile(model, options).run(inputs)[0])[0];
  };
  CHECK(resultOn("gfx90a", Precision::F32) == 1);
  CHECK(resultOn("gfx90a", Precision::F16) == 0);
  CHECK(resultOn("gfx942", Precision::F32) == 1);
}

TEST_CASE("padding in a GPU GEMM does not spread infinity", "[gpu]") {
  const Model model = Model::fromText(
      R"(g (float[1,5,4,4] x, float[5,4,3,3] w) => (y) { y = ConvTranspose<strides = [2,2]>(x, w) })");
  const NamedTensors inputs = smallInputs(model);
  inputs["x"].mutableData<float>()[79] = std::numeric_limits<float>::infinity();
  CHECK_THAT(compareWithReference(model, emulated(Target::Cuda), inputs), ContainsSubstring("GEMM"));
}

TEST_CASE("reduced precision rounds the operands, except where it is told not to", "[gpu]") {
  const Model model = Model::fromText("g (float[16,16] a, float[16,16] b) => (y) { y = MatMul(a, b) }");
  const NamedTensors inputs{{"a", reference::filled(DataType::F32, {16, 16}, 1 + 0x1p-12).dense()},
                            {"b", reference::filled(DataType::F32, {16, 16}, 1).dense()}};
  CompileOptions options = emulated(Target::Cuda);
  options.precision = GENERATE(Precision::F16, Precision::Tf32);
  CHECK(elementsOf(compile(model, options).run(inputs)[0])[0] == 16);
  options.keepF32 = {"y"};
  CHECK(elementsOf(compile(model, options).run(inputs)[0])[0] == 16 + 0x1p-8);
  options.keepF32 = {"z"};
  CHECK_THROWS_WITH(compile(model, options), ContainsSubstring("cannot keep \"z\" in f32"));
  CHECK_THROWS_WITH(compile(model, {.precision = options.precision}), ContainsSubstring("needs the cuda"));
}

TEST_CASE("verify reports what a reduced precision loses, and its first overflow", "[gpu]") {
  const Model model = Model::fromText(R"(g (float[16,32] x, float[32,32] w) => (y) <float scale = {1e6}> {
    first = MatMul(x, w)
    large = Mul(first, scale)
    y = MatMul(large, w) })");
  CompileOptions options = emulated(Target::Cuda);
  options.precision = Precision::F16;
  const VerifyReport overflowing = verify(model, options);
  CHECK_FALSE(overflowing.passed());
  CHECK(overflowing.precisionLoss.value_or(PrecisionLoss()).firstOverflow == 1);
  CHECK_THAT(overflowing.text(), ContainsSubstring("\"y\" reads values that overflow float16"));
  CHECK_THAT(overflowing.json(), ContainsSubstring(R"("relative_error": "inf")"));

  options.keepF32 = {"y"};
  const VerifyReport exempt = verify(model, options);
  const PrecisionLoss loss = exempt.precisionLoss.value_or(PrecisionLoss());
  CHECK(exempt.passed());
  CHECK_FALSE(loss.firstOverflow);
  CHECK(loss.relativeError > 0x1p-16);
  CHECK(loss.relativeError < 0x1p-10);
}

TEST_CASE("a warp at 3840x2160 keeps its grid in f32 under fp16", "[gpu]") {
  // The image is a ramp, so a result is the x that was sampled. Rounding the grid would move it by a pixel.
  constexpr int64_t width = 3840;
  constexpr int64_t height = 2160;
  const Model model = Model::fromText(
      R"(g (float[1,1,2160,3840] image, float[3840,8] basis, float[8,4] mix, float[1,1,2160,1] ys) => (y)
      <int64[4] row = {1,1,3840,4}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {3}, int64[4] all = {1,2160,3840,1},
       int64[4] column = {1,2160,1,1}> {
    mixed = MatMul(basis, mix)
    shaped = Reshape(mixed, row)
    xs = Slice(shaped, zero, one, last)
    gx = Expand(xs, all)
    down = Reshape(ys, column)
    gy = Expand(down, all)
    grid = Concat<axis = 3>(gx, gy)
    y = GridSample<align_corners = 1, padding_mode = "border">(image, grid) })");
  std::vector<float> ramp(width);
  std::vector<float> basis(width * 8);
  std::vector<float> mix(32);
  mix[0] = 1;
  for (int64_t x = 0; x < width; ++x) {
    ramp[x] = static_cast<float>(x);
    basis[x * 8] = static_cast<float>(2.0 * static_cast<double>(x) / (width - 1) - 1);
  }
  CompileOptions options = emulated(Target::Cuda);
  options.precision = Precision::F16;
  const NamedTensors inputs{{"image", Tensor::view(ramp.data(), {1, 1, height, width}, {0, 0, 0, 1})},
                            {"basis", Tensor::view(basis.data(), {width, 8})},
                            {"mix", Tensor::view(mix.data(), {8, 4})},
                            {"ys", reference::filled(DataType::F32, {1, 1, height, 1}, 0.25)}};
  const Program program = compile(model, options, inputs);
  CHECK_THAT(program.prepare(inputs).kernels.front().schedule, ContainsSubstring("on FMAs"));
  const Tensor warped = program.run(inputs)[0];
  const auto* result = warped.data<float>();
  float worst = 0;
  for (int64_t i = 0; i < width * height; ++i) worst = std::max(worst, std::abs(result[i] - ramp[i % width]));
  CHECK(worst < 0.002F);
}

}  // namespace
}  // namespace warpweld::gpu::testing
