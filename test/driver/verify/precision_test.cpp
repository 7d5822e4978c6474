// What verify says of quantised models and of reduced precisions.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include <catch2/generators/catch_generators.hpp>
#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/pipeline.hpp"
#include "passes/rewriter.hpp"
#include "test/driver/verify/planting.hpp"
#include "test/support/gpu.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::verifier {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::initializerOf;
using test::randomTensor;

/// Three quantised layers. The first one's sums are tenths of a level, so a tenth of them lie on a tie.
Model quantizedLayers(int firstZero = 101) {
  return test::parse(std::format(
      R"(g (uint8[40,16] x) => (y) <{}, {}, float xs = {{0.3}}, uint8 xz = {{{}}}, float ws = {{0.1}},
      float as = {{0.3}}, float vs = {{0.005}}, uint8 z = {{120}}> {{
    real = DequantizeLinear(x, xs, xz)  w1 = DequantizeLinear(w, ws)  first = MatMul(real, w1)
    aq = QuantizeLinear(first, as, z)  a = DequantizeLinear(aq, as, z)
    v1 = DequantizeLinear(v, vs)  second = MatMul(a, v1)
    bq = QuantizeLinear(second, as, z)  b = DequantizeLinear(bq, as, z)
    y = MatMul(b, v1) }})",
      initializerOf("w", randomTensor(DataType::I8, {16, 16}, 1, -3, 3)),
      initializerOf("v", randomTensor(DataType::I8, {16, 16}, 2, -100, 100)), firstZero));
}

VerifyOptions levelsAsInput() { return {.inputs = {{"x", randomTensor(DataType::U8, {40, 16}, 3, 0, 255)}}}; }

TEST_CASE("verify follows a tie that flips a level", "[verify][quantized]") {
  const VerifyReport report = verify(quantizedLayers(), {}, levelsAsInput());
  INFO(report.text());
  CHECK(report.passed());
  CHECK(report.outputsAreClose());
  CHECK(report.flippedTies > 0);
  CHECK_THAT(report.text(), ContainsSubstring("on a tie"));
}

TEST_CASE("verify follows a tie whose level never leaves its kernel", "[verify][quantized]") {
  // The first layer's levels are added to the input's, in its epilogue.
  const Model model = test::parse(std::format(
      R"(g (uint8[40,16] x) => (y) <{}, {}, float s = {{0.3}}, uint8 z = {{120}}, float ws = {{0.1}}, float t = {{0.23}}> {{
    real = DequantizeLinear(x, s, z)  w1 = DequantizeLinear(w, ws)  first = MatMul(real, w1)
    aq = QuantizeLinear(first, s, z)  a = DequantizeLinear(aq, s, z)
    sum = Add(a, real)  bq = QuantizeLinear(sum, t, z)  b = DequantizeLinear(bq, t, z)
    v1 = DequantizeLinear(v, ws)  y = MatMul(b, v1) }})",
      initializerOf("w", randomTensor(DataType::I8, {16, 16}, 1, -3, 3)),
      initializerOf("v", randomTensor(DataType::I8, {16, 16}, 2, -100, 100))));
  const VerifyReport report = verify(model, {}, levelsAsInput());
  INFO(report.text());
  CHECK(report.passed());
  CHECK(report.outputsAreClose());
  CHECK(report.flippedTies > 0);
}

TEST_CASE("a reduced precision rounds no coordinate", "[verify][gpu]") {
  const std::string sampler = GENERATE(
      "inner = MatMul(w, a)  points = MatMul(basis, inner)  grid = Reshape(points, square)  y = "
      "GridSample(x, grid)",
      "boxes = MatMul(w, a)  four = Reshape(boxes, wide)  y = RoiAlign(x, four, images)",
      "places = MatMul(w, a)  within = Clip(places, low, high)  at = Cast<to = 7>(within)  y = Gather<axis = "
      "3>(x, at)");
  const Model model = test::parse(std::format(
      R"(g (float[1,2,40,40] x, float[16,16] w, float[16,2] a, float[64,16] basis) => (y)
      <int64[4] square = {{1,8,8,2}}, int64[2] wide = {{8,4}}, int64[8] images = {{0,0,0,0,0,0,0,0}}, float low = {{0}},
       float high = {{39}}> {{ {} }})",
      sampler));
  const auto context = ww::createContext();
  const CompileOptions options{.target = Target::Cuda, .emulate = true, .precision = Precision::BF16};
  const importer::ImportedGraph graph = importer::importModel(
      model, pipeline::specializeFor(model, gpu::testing::smallInputs(model), options), *context);
  pipeline::runPasses(*graph.module, options);
  int layers = 0;
  graph.module.get().walk([&](ww::MatmulOp matmul) {
    ++layers;
    CHECK(ww::dataType(matmul.getLhs()) == DataType::F32);
  });
  CHECK(layers > 0);
}

TEST_CASE("verify finds a kernel that is one level off", "[verify][quantized]") {
  const auto offByOne = [](kernel::Expr value, kernel::Expr index) {
    return select(equal(floorMod(index, 16), index.context().index(3)), value + 1, value);
  };
  const VerifyReport report =
      verifyWith(quantizedLayers(), {}, levelsAsInput(), changingStores(holds<ww::QuantizeOp>, offByOne));
  CHECK(report.culprit.value_or(Culprit()).stage == "codegen");
  CHECK_THAT(report.text(), ContainsSubstring("\"first\""));
}

TEST_CASE("verify finds a zero point that is off by one", "[verify][quantized]") {
  SECTION("in a kernel") {
    const auto plant = [](ww::FusionOp /*fusion*/, kernel::Kernel& kernel) {
      if (!kernel.contraction || !kernel.contraction->zero) return;
      kernel::Expr& zero = kernel.contraction->zero;
      if (zero.integer() == 101) zero = like(zero, 102);
    };
    const VerifyReport report = verifyWith(quantizedLayers(), {}, levelsAsInput(), {.afterLowering = plant});
    CHECK(report.culprit.value_or(Culprit()).stage == "codegen");
    CHECK(report.culprit.value_or(Culprit()).kernel == 0);
  }
  SECTION("in a pass") {
    const auto plant = [](std::string_view pass, mlir::ModuleOp module) {
      if (pass != "quantize_contractions") return;
      ww::MatmulOp first = *ww::mainFunction(module).getOps<ww::MatmulOp>().begin();
      first->setOperand(2, passes::Rewriter(first).number(DataType::U8, 0, 102));
    };
    const VerifyReport report = verifyWith(quantizedLayers(), {}, levelsAsInput(), {.afterPass = plant});
    CHECK(report.culprit.value_or(Culprit()).stage == "quantize_contractions");
  }
  SECTION("in the file") {
    VerifyOptions checks = levelsAsInput();
    checks.expected =
        compile(quantizedLayers(), {.target = Target::Reference, .extraOutputs = {"aq"}}).run(checks.inputs);
    const VerifyReport report = verify(quantizedLayers(102), {}, checks);
    CHECK(report.kernelsAreRight());
    CHECK(report.expected.value_or(ExternalCheck()).firstDifference == "aq");
  }
}

TEST_CASE("verify ranks the layers that lose precision, and finds nodes for a budget", "[verify][gpu]") {
  // The input of "it's" has an offset, which its rounding is relative to, and which is taken away afterwards.
  const Model model = test::parse(R"(g (float[16,32] x, float[32,32] u, float[32,32] v, float[32,32] w) => (y)
      <float offset = {300}, int64[1] down = {0}> {
    first = MatMul(x, u)  raised = Add(first, offset)  ["it's"] second = MatMul(raised, v)
    mean = ReduceMean(second, down)  centred = Sub(second, mean)  y = MatMul(centred, w) })");
  CompileOptions options{.target = Target::Cuda, .emulate = true, .precision = Precision::BF16};
  const VerifyReport report =
      verify(model, options, {.inputs = test::randomInputs(model), .errorBudget = 0.02});
  INFO(report.text());
  const PrecisionLoss loss = report.precisionLoss.value_or(PrecisionLoss());
  REQUIRE(loss.layers.size() == 3);
  CHECK(loss.relativeError > 0.1);
  CHECK(loss.layers[0].node == "it's");
  CHECK(loss.layers[1].relativeError < 0.01);
  CHECK(report.passed());
  CHECK_THAT(report.text(), ContainsSubstring(R"(  --keep-f32='it'\''s')"));

  options.keepF32 = loss.withinBudget.value_or(PrecisionLoss::Remedy()).keepF32;
  CHECK(options.keepF32 == std::vector<std::string>{"it's"});
  const VerifyReport kept = verify(model, options, {.inputs = test::randomInputs(model)});
  CHECK(kept.precisionLoss.value_or(PrecisionLoss{1}).relativeError < 0.02);
  CHECK_FALSE(verify(model, options, {.inputs = test::randomInputs(model), .errorBudget = 0}).passed());
  CHECK_THROWS_WITH(verify(model, {}, {.errorBudget = 0.02}),
                    ContainsSubstring("is for a reduced precision"));
}

}  // namespace
}  // namespace warpweld::verifier
