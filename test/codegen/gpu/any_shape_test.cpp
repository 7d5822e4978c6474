// GPU kernels with symbolic extents: code that is compiled once has to be right at every size.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/codegen/gpu/candidates.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Dims = std::map<std::string, int64_t>;

/// Checks every candidate at each of `sizes`, and returns the texts of the default schedules, one a line.
std::string checkAtSizes(const std::string& text, const CompileOptions& options,
                         const std::vector<Dims>& sizes, double tolerance = 0) {
  const Model model = Model::fromText(text);
  std::vector<NamedTensors> runs;
  for (const Dims& dims : sizes) runs.push_back(smallInputs(model, dims));
  std::string defaults;
  for (const auto& candidates : checkEveryCandidate(model, options, runs, tolerance))
    defaults += candidates.front().text + "\n";
  return defaults;
}

TEST_CASE("GPU maps and transposes are right at any size", "[gpu][shapes]") {
  const std::string schedules = checkAtSizes(
      R"(g (float[h,w] a, float16[batch,3,h,w] b, float16[3,1,1] bias, float[batch,c,side,side] x,
            float[batch,h,w,2] at, float[h,w] m, float[h,2,w] p, float[h,c,w] q)
      => (square, shifted, sampled, turned, joined) <float k = {0.3}> {
    square = Mul(a, a)
    shifted = Add(b, bias)
    grid = Mul(at, k)
    sampled = GridSample(x, grid)
    turned = Transpose(m)
    joined = Concat<axis = 1>(p, q) })",
      emulated(Target::Cuda),
      {{{"batch", 1}, {"c", 1}, {"side", 2}, {"h", 1}, {"w", 1}},
       {{"batch", 1}, {"c", 9}, {"side", 3}, {"h", 1}, {"w", 5}},
       {{"batch", 2}, {"c", 8}, {"side", 4}, {"h", 6}, {"w", 4}},
       {{"batch", 1}, {"c", 3}, {"side", 9}, {"h", 33}, {"w", 64}},
       {{"batch", 3}, {"c", 19}, {"side", 17}, {"h", 35}, {"w", 33}}},
      1e-5);
  CHECK_THAT(schedules, ContainsSubstring("vectors of 4; a tail") && ContainsSubstring("vectors of 8") &&
                            ContainsSubstring("in a loop of") && ContainsSubstring("transposed"));
}

TEST_CASE("a GPU takes a symbolic axis that is never as long as a vector", "[gpu][shapes]") {
  const Model model = Model::fromText("g (float[1100,w] x, float[1100,1] b) => (y) { y = Add(x, b) }");
  CompileOptions options = emulated(Target::Cuda);
  options.dimRanges = {{"w", {1, 3}}};
  const Program program = compile(model, options);
  const Program reference = compile(model, {.target = Target::Reference});
  for (const int64_t w : {1, 2, 3}) {
    const NamedTensors inputs = smallInputs(model, {{"w", w}});
    CHECK(elementsOf(program.run(inputs)[0]) == elementsOf(reference.run(inputs)[0]));
  }
}

TEST_CASE("a GPU resizes rows of any length, even those too long for shared memory", "[gpu][shapes]") {
  const std::string schedules = checkAtSizes(
      R"(g (float[1,2,h,w] planes, float[1,h,w,3] pixels, float[1,1,h,w] large, float[1,1,h,9] narrow)
      => (cubic, channels, smooth, tall) <float[4] up = {1,1,1.5,1.5}, float[4] last = {1,2,2,1},
                                          float[4] down = {1,1,0.5,0.6}> {
    cubic = Resize<mode = "cubic">(planes, , up)
    channels = Resize<mode = "cubic">(pixels, , last)
    smooth = Resize<mode = "linear", antialias = 1>(large, , down)
    tall = Resize<mode = "cubic">(narrow, , up) })",
      emulated(Target::Cuda),
      {{{"h", 2}, {"w", 2}}, {{"h", 2}, {"w", 8300}}, {{"h", 3}, {"w", 3000}}, {{"h", 37}, {"w", 45}}}, 1e-4);
  CHECK_THAT(schedules, ContainsSubstring("separable, about"));
}

TEST_CASE("GPU reductions are right at any size", "[gpu][shapes]") {
  const std::string schedules = checkAtSizes(
      R"(g (float[m,n] a, float[n,m] b, int64[m,n] c, float[2,h,w] e, float[1,n] u, float[n,1] v)
      => (along, across, integers, centred, thin) <int64[1] second = {1}, int64[2] image = {1,2}> {
    along = Softmax(a)
    across = Softmax<axis = 0>(b)
    integers = ReduceSum(c, second)
    total = ReduceSum(e, image)
    centred = Sub(e, total)
    thin = MatMul(u, v) })",
      emulated(GENERATE(Target::Cuda, Target::Hip)),
      {{{"m", 1}, {"n", 1}, {"h", 1}, {"w", 1}},
       {{"m", 2}, {"n", 4}, {"h", 2}, {"w", 2}},
       {{"m", 9}, {"n", 5}, {"h", 5}, {"w", 1}},
       {{"m", 3}, {"n", 1028}, {"h", 128}, {"w", 132}},
       {{"m", 11}, {"n", 257}, {"h", 211}, {"w", 163}}},
      1e-5);
  CHECK_THAT(schedules, ContainsSubstring("lanes a reduction") && ContainsSubstring("split about"));
}

TEST_CASE("a GPU's convs and matmuls are right at any size", "[gpu][shapes]") {
  const auto [target, precision] =
      GENERATE(table<Target, Precision>({{Target::Cuda, Precision::F32}, {Target::Hip, Precision::F16}}));
  CompileOptions options = emulated(target);
  options.precision = precision;
  const std::string schedules = checkAtSizes(
      std::format(R"(g (float[batch,m,k] a, float[batch,k,n] b, float[batch,m,8] c, float[batch,3,h,w] x,
                        float[batch,h,w,12] z) => (product, weighted, conv, spread) <{}, {}, {}> {{
    product = MatMul(a, b)
    weighted = MatMul(c, u)
    sums = Conv<pads = [1,2,1,1], strides = [2,1]>(x, f)
    conv = Relu(sums)
    t = Transpose<perm = [0,3,1,2]>(z)
    spread = ConvTranspose<strides = [2,3], pads = [1,0,0,2]>(t, v) }})",
                  initializer("float", {8, 12}, "u"), initializer("float", {10, 3, 3, 3}, "f"),
                  initializer("float", {12, 5, 3, 4}, "v")),
      options,
      {{{"batch", 1}, {"m", 1}, {"k", 1}, {"n", 1}, {"h", 1}, {"w", 1}},
       {{"batch", 1}, {"m", 5}, {"k", 900}, {"n", 4}, {"h", 4}, {"w", 8}},
       {{"batch", 2}, {"m", 3}, {"k", 36}, {"n", 6}, {"h", 2}, {"w", 2}},
       {{"batch", 2}, {"m", 33}, {"k", 36}, {"n", 68}, {"h", 2}, {"w", 5}},
       {{"batch", 2}, {"m", 129}, {"k", 33}, {"n", 65}, {"h", 9}, {"w", 15}}});
  CHECK(std::ranges::count(schedules, '\n') == 4);
  CHECK_THAT(schedules, ContainsSubstring("GEMM") && !ContainsSubstring("lanes"));
}

TEST_CASE("a GPU's split product is right however many parts its size gives it", "[gpu][shapes]") {
  const std::string schedules = checkAtSizes(
      "g (float[batch,16,k,8] a, float[batch,16,k,8] b) => (y) <int64[3] flat = {0,-1,8}> {"
      "  left = Reshape(a, flat)  right = Reshape(b, flat)"
      "  turned = Transpose<perm = [0,2,1]>(left)  y = MatMul(turned, right) }",
      emulated(Target::Cuda),
      {{{"batch", 1}, {"k", 1}},
       {{"batch", 1}, {"k", 37}},
       {{"batch", 20}, {"k", 3}},
       {{"batch", 3}, {"k", 20}}});
  CHECK_THAT(schedules, ContainsSubstring("GEMM") && ContainsSubstring("split about"));
}

TEST_CASE("a GPU's depthwise convs, sorts and scatters are right at any size", "[gpu][shapes]") {
  const std::string schedules = checkAtSizes(
      std::format(R"(g (float[batch,4,h,w] x, float[batch,n] keys, float[h,w] data, int64[n,1] rows,
                        float[n,w] updates)
      => (depthwise, highest, places, scattered) <{}, int64[1] k = {{3}}, int64 zero = {{0}}> {{
    depthwise = Conv<group = 4, pads = [1,1,1,1]>(x, f)
    highest, places = TopK(keys, k)
    low = Min(rows, zero)
    high = Neg(low)
    size = Shape<end = 1>(data)
    inside = Mod(high, size)
    scattered = ScatterND<reduction = "add">(data, inside, updates) }})",
                  initializer("float", {4, 1, 3, 3}, "f")),
      emulated(Target::Hip),
      {{{"batch", 1}, {"h", 1}, {"w", 1}, {"n", 3}},
       {{"batch", 2}, {"h", 3}, {"w", 4}, {"n", 256}},
       {{"batch", 1}, {"h", 4}, {"w", 8}, {"n", 257}},
       {{"batch", 2}, {"h", 19}, {"w", 5}, {"n", 2100}}});
  CHECK_THAT(schedules, ContainsSubstring("depthwise in strips") && ContainsSubstring("merged") &&
                            ContainsSubstring("looks up its updates"));
}

}  // namespace
}  // namespace warpweld::gpu::testing
