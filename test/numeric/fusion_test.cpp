// Graphs that fusion, rewriting or naming could get wrong.

#include <catch2/catch_test_macros.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

std::string inputList(int count, int length) {
  std::string list;
  for (int i = 0; i < count; ++i) list += std::format("{}float[{}] x{}", i == 0 ? "" : ", ", length, i);
  return list;
}

/// Four values, each masked by two of four comparisons, weighted and summed.
Case sixteenInputs() {
  constexpr int length = 67;
  std::vector<Numbers> x;
  for (unsigned i = 0; i < 16; ++i) {
    x.push_back(numbersOf(i < 8 ? randomTensor(DataType::I32, {length}, i, 0, 2)
                                : randomTensor(DataType::F32, {length}, i, i - 8, i - 7)));
  }
  std::string body;
  Numbers y(length);
  for (size_t i = 0; i < 4; ++i) body += std::format("e{} = Equal(x{}, x{})\n", i, 2 * i, 2 * i + 1);
  for (size_t i = 0; i < 4; ++i) {
    const size_t a = i % 2;
    const size_t b = 2 + i / 2;
    body += std::format("m{0} = And(e{1}, e{2})\n w{0} = Where(m{0}, x{3}, zero)\n t{0} = Mul(w{0}, x{4})\n",
                        i, a, b, 8 + i, 12 + i);
    for (size_t k = 0; k < length; ++k) {
      if (x[2 * a][k] == x[2 * a + 1][k] && x[2 * b][k] == x[2 * b + 1][k])
        y[k] += x[8 + i][k] * x[12 + i][k];
    }
  }
  const std::string text = std::format(
      "g ({}) => (y) <float zero = {{0}}> {{ {} s = Add(t0, t1)\n u = Add(s, t2)\n y = Add(u, t3) }}",
      inputList(16, length), body);
  return caseOf("16 inputs", parse(text), x, {y});
}

/// Each input is taken from the next. Exchanging two whose signs differ changes the result, and each element
/// has other numbers.
Case subtractions(int count) {
  constexpr int length = 5;
  std::vector<Numbers> x;
  std::string body = "s0 = Identity(x0)\n";
  Numbers y(length);
  for (int i = 0; i < count; ++i) {
    x.push_back(numbersOf(randomTensor(DataType::I32, {length}, i, 0, 9)));
    if (i > 0) body += std::format("s{0} = Sub(x{0}, s{1})\n", i, i - 1);
    for (size_t k = 0; k < length; ++k) y[k] = x.back()[k] - y[k];
  }
  const std::string text = std::format("g ({}) => (s{}) {{ {} }}", inputList(count, length), count - 1, body);
  return caseOf(std::format("{} inputs", count), parse(text), x, {y});
}

}  // namespace

TEST_CASE("fused kernels with 16, 101 and 600 inputs bind each rightly", "[numeric][fusion][fault]") {
  const std::vector<Case> cases = {sixteenInputs(), subtractions(101), subtractions(600)};
  for (CompileOptions target : allTargets()) {
    for (const Case& each : cases) checkOn(target, {each});
    if (target.target == Target::Cpu)
      CHECK(compile(cases[0].model, target).prepareShapes().kernels.size() == 1);
    target.disabledPasses = {"fuse_pointwise"};
    INFO("without fuse_pointwise");
    checkOn(target, cases);
  }
}

TEST_CASE("rewrites that are not identities are not made", "[numeric][fusion]") {
  checkOnAllTargets({
      caseOf("a Pad is not a MaxPool's padding",
             parse(R"(g (float[1,1,4,4] x) => (y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
               t = Pad(x, p)
               y = MaxPool<kernel_shape=[3,3], strides=[3,3]>(t) })"),
             {Numbers(16, -1)}, {{0, 0, 0, 0}}),
      caseOf("an epilogue's input has a second user", parse(R"(g (float[1,1,1,2] x, float[1,1,1,1] w) => (y) {
               c = Conv(x, w)
               r = Relu(c)
               y = Add(r, c) })"),
             {{-1, 2}, {1}}, {{-1, 4}}),
      caseOf("times zero", parse("g (float[3] x) => (y) <float[1] z = {0}> { y = Mul(x, z) }"),
             {{nan, inf, -1}}, {{nan, nan, 0}}),
      caseOf("a chain of casts",
             parse("g (float[3] x) => (bool[3] y) { i = Cast<to=6>(x)\n y = Cast<to=9>(i) }"),
             {{-0.2, 0.1, 1.5}}, {{0, 0, 1}}),
      caseOf("a cast through f16 rounds",
             parse("g (float[3] x) => (y) { h = Cast<to=10>(x)\n y = Cast<to=1>(h) }"), {{2049, 2051, 70000}},
             {{2048, 2052, inf}}),
      caseOf("small powers", parse(R"(g (float[4] x) => (root, cube) <float half = {0.5}, int64 three = {3}> {
               root = Pow(x, half)
               cube = Pow(x, three) })"),
             {{-inf, -1, 4, nan}}, {{inf, nan, 2, nan}, {-inf, -1, 64, nan}}),
      caseOf("Relu keeps NaN", parse("g (float[3] x) => (y) { y = Relu(x) }"), {{nan, -inf, inf}},
             {{nan, 0, inf}}),
  });
}

TEST_CASE("empty tensors, repeated outputs and odd names", "[numeric][fusion]") {
  const std::vector<Case> cases = {
      caseOf("an empty tensor", parse("g (float[0] a, float[2] b) => (y) { y = Concat<axis=0>(a, b) }"),
             {{}, {1, 2}}, {{1, 2}}),
      caseOf("empty sums and results",
             parse(R"(g (float[2,0] a, float[0,2] b) => (product, total, float[2,0] none) {
               product = MatMul(a, b)
               total = ReduceSum(a)
               none = Relu(a) })"),
             {{}, {}}, {{0, 0, 0, 0}, {0}, {}}),
      caseOf("equal outputs", parse(R"(g (float[2] a) => (y, z, u) {
               s = Add(a, a)
               t = Add(a, a)
               y = Identity(s)
               z = Identity(t)
               u = Identity(a) })"),
             {{1, 2}}, {{2, 4}, {2, 4}, {1, 2}}),
      caseOf("names that collide once cleaned",
             parse(R"(g (float[1] "a:0", float[1] a_0) => (float[1] "/m/out */ 1.0") {
               "/m/out */ 1.0" = Sub("a:0", a_0) })"),
             {{5}, {3}}, {{2}}),
  };
  checkOnAllTargets(cases);
}

TEST_CASE("ScatterND at known indices replaces those rows", "[numeric][fusion]") {
  checkOnAllTargets(
      parse("g (float[3,2] x, float[2,2] u) => (y) <int64[2,1] at = {-1, 0}> { y = ScatterND(x, at, u) }"),
      {{1, 2, 3, 4, 5, 6}, {10, 20, nan, 40}}, {nan, 40, 3, 4, 10, 20});
}

}  // namespace warpweld::test
