// Graphs that are large enough to take each of the CPU's schedules, and what they fuse into.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <format>

#include <warpweld/verify.hpp>

#include "test/codegen/cpu/candidates.hpp"
#include "test/support/architectures.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

struct Graph {
  std::string name;
  size_t kernels = 1;
  std::string text;
};

std::string warp(int height, int width) {
  return std::format(
      R"(g (float[1,3,{0},{1}] x, float[1,2,{0},{1}] flow, float[1,2,3] theta, float[1,1,{0},{1}] mask) => (y)
    <int64[4] size = {{1,3,{0},{1}}}> {{
      base = AffineGrid(theta, size)
      step = Transpose<perm=[0,2,3,1]>(flow)
      grid = Add(base, step)
      s = GridSample<padding_mode="border">(x, grid)
      m = Sigmoid(mask)
      y = Mul(s, m) }})",
      height, width);
}

std::vector<Graph> graphs() {
  return {
      // The terms of each row and of each column are stored, and the grid is not.
      {"a warp in strips, from an affine grid and a flow", 3, warp(9, 1101)},
      {"one channel, a large batch", 1,
       "g (float[70,1,9,11] x, float[70,5,7,2] at) => (y) { y = GridSample(x, at) }"},
      {"many planes, cubic", 1, R"(g (float[1,9,40,50] x, float[1,31,37,2] at) => (y) {
         y = GridSample<mode="cubic", padding_mode="reflection">(x, at) })"},
      {"a volume", 1, "g (float[1,5,6,7,8] x, float[1,9,10,11,3] at) => (y) { y = GridSample(x, at) }"},
      {"bytes, channels last, sampled in place", 1, R"(g (uint8[1,30,41,3] x, float[1,33,47,2] at) => (y) {
         t = Transpose<perm=[0,3,1,2]>(x)
         f = Cast<to=1>(t)
         s = GridSample(f, at)
         y = Transpose<perm=[0,2,3,1]>(s) })"},
      {"four channels of bytes, sampled and rounded", 1,
       R"(g (uint8[1,30,41,4] x, float[1,33,47,2] at) => (y) {
         t = Transpose<perm=[0,3,1,2]>(x)
         f = Cast<to=1>(t)
         s = GridSample(f, at)
         r = Round(s)
         u = Transpose<perm=[0,2,3,1]>(r)
         y = Cast<to=2>(u) })"},
      {"signed bytes, enlarged", 1, R"(g (int8[2,9,50,3] x) => (y) <int64[4] sizes = {2,13,77,3}> {
         f = Cast<to=1>(x)
         r = Resize<mode="cubic">(f, "", "", sizes)
         y = Cast<to=3>(r) })"},
      {"short rows, resized in blocks", 1, R"(g (float[70,2,23,9] x) => (y) <int64[4] sizes = {70,2,37,21}> {
         y = Resize<mode = "cubic">(x, , , sizes) })"},
      {"the nearest bytes", 1, R"(g (uint8[1,9,50,3] x) => (y) <int64[4] sizes = {1,13,77,3}> {
         y = Resize(x, "", "", sizes) })"},
      {"bytes at constant places", 1, R"(g (uint8[40,13,2] x) => (y)
         <int64[20] at = {0,0,1,2,2,3,4,4,5,6,6,7,8,8,9,10,10,11,12,12}> { y = Gather<axis=1>(x, at) })"},
      {"channels last, sampled as vectors", 1, R"(g (float[2,9,10,37] v, float[2,11,13,2] at) => (y) {
         planes = Transpose<perm=[0,3,1,2]>(v)
         s = GridSample<mode="cubic">(planes, at)
         t = GridSample<padding_mode="reflection">(planes, at)
         u = Add(s, t)
         y = Transpose<perm=[0,2,3,1]>(u) })"},
      {"samples summed over channels-last values", 2,
       R"(g (float[2,9,10,40] v, float[2,30,4,2] at, float[2,1,30,4] logits) => (y)
         <int64[1] last = {3}> {
         planes = Transpose<perm=[0,3,1,2]>(v)
         s = GridSample(planes, at)
         w = Softmax(logits)
         p = Mul(s, w)
         r = ReduceSum<keepdims=0>(p, last)
         y = Transpose<perm=[0,2,1]>(r) })"},
      {"shrinking bytes, then a crop", 1, R"(g (uint8[1,97,211,3] x) => (y)
         <int64[4] sizes = {1,3,23,50}, int64[2] from = {2,9}, int64[2] to = {20,44}, int64[2] axes = {2,3}> {
         t = Transpose<perm=[0,3,1,2]>(x)
         f = Cast<to=1>(t)
         r = Resize<mode="linear", antialias=1>(f, "", "", sizes)
         y = Slice(r, from, to, axes) })"},
      {"shrinking by twenty", 1, R"(g (float[1,2,130,300] x) => (y) <int64[4] sizes = {1,2,6,17}> {
         y = Resize<mode="cubic", antialias=1>(x, "", "", sizes) })"},
      {"enlarging by four", 1, R"(g (float[1,3,21,45] x) => (y) <float[4] scales = {1,1,4,4}> {
         y = Resize<mode="cubic">(x, "", scales) })"},
      {"enlarging by no whole ratio", 1, R"(g (float[2,2,21,45] x) => (y) <int64[4] sizes = {2,2,50,131}> {
         y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", "", sizes) })"},
      {"nearest, by three", 1,
       R"(g (float[1,4,21,45] x) => (y) <float[4] scales = {1,1,3,3}> { y = Resize(x, "", scales) })"},
      {"a transpose", 1, "g (float[3,70,45] x) => (y) { y = Transpose<perm=[0,2,1]>(x) }"},
      {"a transpose of halves", 1, "g (float16[70,45] x) => (y) { y = Transpose(x) }"},
      {"pixels shuffled out of channels", 1,
       "g (float[1,12,20,37] x) => (y) { y = DepthToSpace<blocksize=2>(x) }"},
      {"a long row with borders", 1,
       R"(g (float[1,1,40001] x) => (y) { y = MaxPool<kernel_shape=[5], pads=[2,2]>(x) })"},
      {"a pool with borders", 1, R"(g (float[1,3,40,150] x) => (y) {
         y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x) })"},
      {"a softmax of long rows", 1, "g (float[5,20011] x) => (y) { y = Softmax(x) }"},
      {"a softmax of many rows, whose exponentials are kept", 1,
       "g (float[3,50,197] x, float[197] mask) => (y) { a = Add(x, mask)  y = Softmax(a) }"},
      {"a softmax of few rows, which do not fill a task", 1, "g (float[2,19] x) => (y) { y = Softmax(x) }"},
      {"a softmax of blocks of short rows", 1, "g (float[3,701,12] x) => (y) { y = Softmax(x) }"},
      {"a layer norm of blocks of rows", 1,
       "g (float[403,70] x, float[70] a, float[70] b) => (y) { y = LayerNormalization(x, a, b) }"},
      {"a softmax in f16", 1, "g (float16[60,75] x) => (y) { y = Softmax(x) }"},
      {"other costly terms that are summed and divided", 1,
       R"(g (float[70,45] x) => (y) <int64[1] last = {1}> {
         e = Sigmoid(x)
         total = ReduceSum(e, last)
         y = Div(e, total) })"},
      {"a resize that blends rows, and picks columns", 1, R"(g (float[1,3,90,150] x) => (y)
         <int64[4] size = {1,3,32,50}> { y = Resize<mode="linear">(x, , , size) })"},
      {"a softmax over channels", 1, "g (float[2,7,30,41] x) => (y) { y = Softmax<axis=1>(x) }"},
      {"a layer norm", 1,
       "g (float[40,301] x, float[301] a, float[301] b) => (y) { y = LayerNormalization(x, a, b) }"},
      {"a group norm", 1, R"(g (float[1,12,90,70] x, float[12] a, float[12] b) => (y) {
         y = GroupNormalization<num_groups=3>(x, a, b) })"},
      {"a sum of everything, in two steps", 2, "g (float[300,401] x) => (y) { y = ReduceSum(x) }"},
      {"sums of columns", 1, "g (float[100,333] x) => (y) <int64[1] rows = {0}> { y = ReduceSum(x, rows) }"},
      {"siblings with two results", 1,
       "g (float[9001] x) => (y, z) { e = Exp(x)\n y = Neg(e)\n z = Sqrt(e) }"},
      {"a gate inside the conv after it", 1,
       R"(g (float[2,40,9,8] x, float[2,40,1,1] gate, float[24,40,1,1] w) => (y) {
         p = Mul(x, gate)
         y = Conv(p, w) })"},
      {"kernels that write into their concat", 3,
       R"(g (float[2,4,9,8] x, float[2,4,8,8] a, float[2,3,9,8] z, float[2,3,8,8] b, float[2,6,7,2] at) => (y) {
         p = MatMul(x, a)
         q = MatMul(z, b)
         c = Concat<axis=1>(p, q)
         y = GridSample(c, at) })"},
  };
}

TEST_CASE("each schedule is right on hostile and strided inputs, for each width of vector", "[codegen]") {
  const Graph graph = GENERATE(from_range(graphs()));
  const Model model = parse(graph.text);
  for (const std::string& arch : runnableArchitectures()) {
    for (const bool stress : {false, true}) {
      const VerifyReport report = verify(model, {.arch = arch}, {.stress = stress});
      INFO(graph.name << " for " << arch << "\n" << report.text());
      CHECK(report.passed());
    }
  }
}

TEST_CASE("every candidate for a kernel without a contraction is right", "[codegen][candidates]") {
  const std::vector<std::string> architectures = runnableArchitectures();
  size_t turn = 0;
  for (const Graph& graph : graphs()) {
    INFO(graph.name);
    const CompileOptions options{.arch = architectures[turn++ % architectures.size()]};
    CHECK_FALSE(verifyOtherCandidates(parse(graph.text), options, {}).empty());
  }
}

TEST_CASE("grids, samples and statistics are not stored", "[codegen]") {
  const Graph graph = GENERATE(from_range(graphs()));
  INFO(graph.name);
  const Model model = parse(graph.text);
  CHECK(verify(model, {}, {.inputs = makeInputs(model)}).kernels.size() == graph.kernels);
}

TEST_CASE("a large value between two light contractions never exists whole", "[codegen]") {
  struct Chain {
    std::string text;
    int64_t bytesBetween = 0;
  };
  const Chain chain = GENERATE(
      Chain{
          R"(g (float[1,8,211,200] x, float[64,8,1,1] up, float[64,1,3,3] each, float[8,64,1,1] down) => (y) {
              wide = Conv(x, up)
              active = Relu(wide)
              mixed = Conv<group=64, strides=[2,2], pads=[1,1,1,1]>(active, each)
              y = Conv(mixed, down) })",
          int64_t{4} * 64 * 211 * 200},
      Chain{R"(g (float[1,1501,8] q, float[1,8,1501] k, float[1,1501,8] v) => (y) {
              scores = MatMul(q, k)
              weights = Softmax(scores)
              y = MatMul(weights, v) })",
            int64_t{4} * 1501 * 1501});
  const Model model = parse(chain.text);
  CHECK(compile(model).prepareShapes().workspaceBytes < chain.bytesBetween);
  const VerifyReport report = verify(model, {}, {.inputs = makeInputs(model)});
  INFO(report.text());
  CHECK(report.passed());
}

TEST_CASE("a product's operations are counted for the launch that multiplies", "[codegen]") {
  const Model model = parse("g (float[200,64] a, float[64,96] b) => (y) { y = MatMul(a, b) }");
  const std::vector<KernelInfo> launches = compile(model).prepareShapes().kernels;
  REQUIRE(launches.size() == 2);
  CHECK(launches[0].flops == 0);
  CHECK(launches[1].flops == int64_t{2} * 200 * 64 * 96);
}

TEST_CASE("with a hundred times the pixels, code and tables grow with the sides at most", "[codegen]") {
  const Compilation small = compile(parse(warp(216, 384))).prepareShapes();
  const Compilation large = compile(parse(warp(2160, 3840))).prepareShapes();
  CHECK(large.codeBytes < 2 * small.codeBytes);
  CHECK(large.weightBytes + large.workspaceBytes <= int64_t{16} * (2160 + 3840));
}

}  // namespace
}  // namespace warpweld::test
