// What random graphs have found, cut down. Each is verified on every target.

#include <catch2/catch_test_macros.hpp>

#include "test/support/numeric.hpp"

namespace warpweld {
namespace {

void verifyOnAllTargets(std::string_view graph) {
  const Model model = test::parse(graph);
  const NamedTensors inputs = makeInputs(model);
  for (const CompileOptions& target : test::allTargets()) {
    const VerifyReport report = verify(model, target, {.inputs = inputs});
    INFO(report.text());
    CHECK(report.passed());
  }
}

TEST_CASE("an unrolled reduction counts each term once", "[regression]") {
  verifyOnAllTargets(
      R"(g (bool[16,9] c, float[16,9] a, float[16,9] b, float[1,130,9,5] x, float[130] s) => (y, z) {
      w = Where(c, a, b)  t = Transpose(w)  y = Softmax<axis = 0>(t)
      n = InstanceNormalization(x, s, s)  h = HardSwish(n)  z = Transpose<perm = [0, 2, 3, 1]>(h) })");
}

TEST_CASE("a kernel that is both producer and sibling is merged once", "[regression]") {
  verifyOnAllTargets("g (float[16,48] x) => (b, c) { a = Abs(x)  b = Neg(a)  c = Sub(a, b) }");
}

TEST_CASE("a prefetch may have a constant address past its buffer", "[regression]") {
  verifyOnAllTargets(
      "g (float[1,3,1,2] x, float[3,9,1,1] w, float[9] b) => (y) { y = ConvTranspose<strides = [3, 3]>(x, w, "
      "b) }");
}

TEST_CASE("a cubic sample at an infinite coordinate has all of its taps", "[regression]") {
  // It is reflected to pixel 0, whose neighbour counts although its weight is 0.
  const Model model = test::parse(R"(g (float[1,1,1,4] x, float[1,1,1,2] at) => (y) {
      y = GridSample<mode = "cubic", padding_mode = "reflection">(x, at) })");
  test::checkOnAllTargets(model, {{1, test::nan, 3, 4}, {test::inf, 0}}, {test::nan});
}

TEST_CASE("the remainder of a bf16 sum depends on whether that was rounded", "[regression]") {
  // Each bf16 number of this size is a multiple of the first divisor.
  verifyOnAllTargets(
      R"(g (bfloat16[8,16] x, bfloat16[16,8] w) => (y) <float large = {4096}, float[8] wide = {2,1e9,1e9,1e9,1e9,1e9,1e9,1e9}> {
      scale = Cast<to = 16>(large)  divisor = Cast<to = 16>(wide)
      scaled = Mul(x, scale)  sum = MatMul(scaled, w)  y = Mod<fmod = 1>(sum, divisor) })");
}

TEST_CASE("of two zeros, Min and Max give the first", "[regression]") {
  using test::inf;
  const auto inverseOf = [](const std::string& node, const test::Numbers& expected) {
    const Model model = test::parse("g (float[2] x) => (y) <float zero = {0}> { n = Neg(x)  e = " + node +
                                    "  y = Reciprocal(e) }");
    return test::caseOf(node, model, {{-0.0, 0.0}}, {expected});
  };
  test::checkOnAllTargets({inverseOf("Relu(x)", {-inf, inf}), inverseOf("Max(zero, x)", {inf, inf}),
                           inverseOf("Min(x, zero)", {-inf, inf}), inverseOf("Max(x, n)", {-inf, inf}),
                           inverseOf("Min(n, x)", {inf, -inf})});
}

TEST_CASE("a reduction may give either of two zeros", "[regression]") {
  const Model model = test::parse(R"(g (float[30,1,37] x) => (y, z) <float zero = {0}, int64[1] last = {2}> {
      zeros = Mul(x, zero)  m = ReduceMax(zeros, last)  y = Reciprocal(m)
      p = MaxPool<kernel_shape = [3]>(zeros)  z = Reciprocal(p) })");
  // The outputs are then infinities of either sign, but no kernel is to blame.
  for (const CompileOptions& target : test::allTargets()) {
    const VerifyReport report = verify(model, target);
    INFO(report.text());
    CHECK(report.kernelsAreRight());
  }
}

}  // namespace
}  // namespace warpweld
