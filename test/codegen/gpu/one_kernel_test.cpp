// Attention, deformable convs and small geometry, each of which is one kernel on a GPU.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "driver/compile/compile.hpp"
#include "test/codegen/gpu/candidates.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

constexpr float infinity = std::numeric_limits<float>::infinity();

size_t launchesOf(const Model& model, const NamedTensors& inputs) {
  return compile(model, emulated(Target::Cuda)).prepare(inputs).kernels.size();
}

TEST_CASE("every candidate of an attention is right, with masked rows and NaN", "[gpu]") {
  const std::string ending = GENERATE(
      "scores = MatMul(q, k)  scaled = Mul(scores, scale)  logits = Add(scaled, mask)  p = Softmax(logits)  "
      "y = MatMul(p, v)",
      R"(scores = MatMul(q, k)  logits = Add(scores, mask)  p = Softmax(logits)
         isNan = IsNaN(p)  kept = Where(isNan, zero, p)  y = MatMul(kept, v))",
      "keys = Transpose<perm = [0,1,3,2]>(k)  y = Attention(q, keys, v, mask)");
  const Model model = Model::fromText(std::format(
      R"(<ir_version: 10, opset_import: ["" : 23]>
      g (float[1,2,37,20] q, float[1,2,20,150] k, float[1,2,150,40] v, float[37,150] mask) => (y)
      <float scale = {{0.2}}, float zero = {{0}}> {{ {} }})",
      ending));
  const NamedTensors inputs = smallInputs(model);
  auto* mask = inputs["mask"].mutableData<float>();
  // One query sees no key, one only the last, and one only the first.
  std::fill_n(mask, 150 + 149, -infinity);
  std::fill_n(mask + 301, 149, -infinity);
  mask[3 * 150 + 140] = std::numeric_limits<float>::quiet_NaN();
  mask[4 * 150 + 70] = infinity;
  const Candidates all =
      checkEveryCandidate(model, emulated(GENERATE(Target::Cuda, Target::Hip)), inputs, 1e-5, 1e-5);
  REQUIRE(all.size() == 1);
  CHECK(all.front().size() == 4);
  CHECK_THAT(all.front().front().text, StartsWith("attention"));
}

TEST_CASE("an attention with shared heads serves every length", "[gpu]") {
  const Model model = Model::fromText(R"(<ir_version: 10, opset_import: ["" : 23]>
      g (float[n,4,queries,16] q, float[n,2,keys,16] k, float[n,2,keys,16] v) => (y) { y = Attention<is_causal = 1>(q, k, v) })");
  std::vector<NamedTensors> runs;
  for (const auto [queries, keys] : {std::pair(3, 2), {33, 64}, {40, 65}})
    runs.push_back(smallInputs(model, {{"n", 2}, {"queries", queries}, {"keys", keys}}));
  const Candidates all = checkEveryCandidate(model, emulated(Target::Cuda), runs, 1e-5);
  CHECK_THAT(all.back().front().text, StartsWith("attention"));
}

TEST_CASE("an attention of halves runs on the matrix units", "[gpu]") {
  const Model model =
      Model::fromText(R"(g (float16[2,40,32] q, float16[2,32,70] k, float16[2,70,72] v) => (y) {
    scores = MatMul(q, k)  p = Softmax(scores)  y = MatMul(p, v) })");
  const std::string arch = GENERATE("sm_75", "sm_90", "gfx942", "gfx1100");
  const CompileOptions options = emulated(arch.starts_with("sm") ? Target::Cuda : Target::Hip, arch);
  // A weight and a result each have 11 bits, and the values go up to 3.
  CHECK_THAT(compareWithReference(model, options, smallInputs(model), 3 * 0x1p-10),
             StartsWith("attention") && ContainsSubstring("on f16"));
}

TEST_CASE("weights that something else reads are stored", "[gpu]") {
  const Model model = Model::fromText(R"(g (float[2,40,32] q, float[2,32,70] k, float[2,70,16] v) => (y, p) {
    scores = MatMul(q, k)  p = Softmax(scores)  y = MatMul(p, v) })");
  CHECK_THAT(compareWithReference(model, emulated(Target::Cuda), smallInputs(model), 1e-5),
             !ContainsSubstring("attention"));
}

TEST_CASE("a deformable conv samples into the tile of its GEMM", "[gpu]") {
  const auto [groups, offsetGroups] = GENERATE(table<int, int>({{1, 2}, {2, 3}}));
  const Model model = Model::fromText(std::format(
      R"(g (float[2,24,9,11] x, float[2,{0},5,11] wide, float[2,{1},5,11] mask) => (y) <{2}, float part = {{0.75}}> {{
    offsets = Mul(wide, part)
    y = DeformConv<pads = [1,1,1,1], strides = [2,1], group = {3}, offset_group = {4}>(x, w, offsets, , mask) }})",
      18 * offsetGroups, 9 * offsetGroups, initializer("float", {20, 24 / groups, 3, 3}, "w"), groups,
      offsetGroups));
  const NamedTensors inputs = smallInputs(model);
  inputs["x"].mutableData<float>()[40] = std::numeric_limits<float>::quiet_NaN();
  const Candidates all =
      checkEveryCandidate(model, emulated(groups == 1 ? Target::Cuda : Target::Hip), inputs, 1e-5, 1e-5);
  CHECK(all.size() <= 2);
  CHECK_THAT(all.back().front().text, StartsWith("GEMM"));
}

TEST_CASE("small geometry before a sampler is one launch", "[gpu]") {
  const int batch = GENERATE(1, 5);
  const Model model = Model::fromText(std::format(
      R"(g (float[{0},3,20,24] x, float[{0},2,3] m) => (y)
      <int64[6] pads = {{0,0,0,0,1,0}}, int64[{0},1,3] third = {{{1}}}, int64[1] zero = {{0}}, int64[1] one = {{1}},
       int64[1] two = {{2}}, int64[2] square = {{1,2}}, float[3,3] scale = {{0.5,0,-1,0,0.25,-1,0,0,1}}, float bias = {{9}},
       int64[4] size = {{{0},3,10,12}}> {{
    padded = Pad(m, pads)
    row = Slice(padded, zero, one, one)
    full = ScatterElements<axis = 1>(padded, third, row)
    left = MatMul(scale, full)
    both = MatMul(left, scale)
    sizes = Abs(both)
    largest = ReduceMax(sizes, square)
    divisor = Add(largest, bias)
    unit = Div(both, divisor)
    first = Slice(unit, zero, one, one)
    second = Slice(unit, one, two, one)
    theta = Concat<axis = 1>(second, first)
    grid = AffineGrid(theta, size)
    y = GridSample(x, grid) }})",
      batch, batch == 1 ? "2,2,-1" : "2,2,2,2,1,2,2,2,2,0,2,2,2,2,-1"));
  const NamedTensors inputs = smallInputs(model);
  compareWithReference(model, emulated(Target::Cuda), inputs, 1e-4);
  CHECK(launchesOf(model, inputs) <= 3);
}

TEST_CASE("small geometry is not unrolled where its code would multiply", "[gpu]") {
  const std::string step = GENERATE("g{0} = GatherElements<axis = 2>(x{0}, at)  x{1} = MatMul(g{0}, x{0})",
                                    "e{0} = Slice(x{0}, zero, end, zero, two)  o{0} = Slice(x{0}, one, end, "
                                    "zero, two)  x{1} = MatMul(e{0}, o{0})");
  std::string nodes;
  for (int i = 0, next = 1; i < 6; i = next++)
    nodes += std::vformat(step, std::make_format_args(i, next)) + "\n";
  const Model model =
      Model::fromText(std::format("g (float[64,4,4] x0, int64[64,4,4] at) => (x6) <int64[1] zero = {{0}}, "
                                  "int64[1] one = {{1}}, int64[1] two = {{2}}, "
                                  "int64[1] end = {{64}}> {{ {} }}",
                                  nodes));
  for (const std::string& source : sourcesOf(model, emulated(Target::Cuda))) CHECK(source.size() < 20000);
}

}  // namespace
}  // namespace warpweld::gpu::testing
