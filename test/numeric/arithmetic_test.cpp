// Pointwise operators, reductions and indexing at their edges, and in every type.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using enum DataType;

Case unary(std::string_view node, DataType type, const Numbers& x, const Numbers& y) {
  const Model model =
      parse(std::format("g ({} x) => (y) {{ y = {}(x) }}", textOf(type, {std::ssize(x)}), node));
  return caseOf(std::format("{} of {}", node, textOf(type)), model, {x}, {y});
}

Case binary(std::string_view node, DataType type, const Numbers& a, const Numbers& b, const Numbers& y) {
  const Model model =
      parse(std::format("g ({0} a, {0} b) => (y) {{ y = {1}(a, b) }}", textOf(type, {std::ssize(a)}), node));
  return caseOf(std::format("{} of {}", node, textOf(type)), model, {a, b}, {y});
}

}  // namespace

TEST_CASE("integers and casts give the documented answers", "[numeric][arithmetic]") {
  constexpr double lowest = -2147483648.0;
  checkOnAllTargets({
      binary("Div", I64, {8, -8, 7, -7}, {-3, 3, -2, 2}, {-2, -2, -3, -3}),
      binary("Mod", I64, {8, -8, 7, -7}, {-3, 3, -2, 2}, {-1, 1, -1, 1}),
      binary("Mod<fmod=1>", I64, {8, -8}, {-3, 3}, {2, -2}),
      binary("Div", I32, {5, lowest}, {0, -1}, {0, lowest}),
      binary("Mod", I32, {5, lowest}, {0, -1}, {0, 0}),
      binary("Add", I8, {127, -128}, {1, -1}, {-128, 127}),
      binary("Pow", I64, {3, -2, 2, -1, 0, 1, 0}, {33, 5, -1, -1001, 0, -4, 64},
             {5559060566555523, -32, 0, -1, 1, 1, 0}),
      binary(R"(BitShift<direction="LEFT">)", U8, {1, 1, 255}, {7, 8, 1}, {128, 0, 254}),
      unary("Cast<to=2>", F32, {-1, 255.9, 300, nan, inf}, {0, 255, 255, 0, 255}),
      unary("Cast<to=6>", F32, {-1.9, 3e9, -inf, nan}, {-1, 2147483647, lowest, 0}),
      unary("Cast<to=9>", F32, {0, -0.0, nan, 1e-30}, {0, 0, 1, 1}),
      unary("ArgMax", F32, {1, nan, 3, nan}, {1}),
      unary("ReduceMean", U8, {200, 250, 255}, {235}),
      unary("ReduceLogSumExp", F32, {-inf, -inf}, {-inf}),
  });
}

TEST_CASE("rounding and clamping to a picture's levels goes to even and saturates", "[numeric][arithmetic]") {
  const Numbers x{0.5, 1.5,  2.5,  126.5,  254.5, 254.51, 255.5, 1e10,
                  inf, -0.5, -1.5, -128.5, -1e10, -inf,   nan};
  const auto levels = [&](int type, int low, int high, const Numbers& y) {
    const Model model =
        parse(std::format("g (float[15] x) => (y) <float low = {{{}}}, float high = {{{}}}> {{ "
                          "r = Round(x)  c = Clip(r, low, high)  y = Cast<to={}>(c) }}",
                          low, high, type));
    return caseOf(std::format("type {} from {} to {}", type, low, high), model, {x}, {y});
  };
  checkOnAllTargets({
      levels(2, 0, 255, {0, 2, 2, 126, 254, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0}),
      levels(2, 16, 235, {16, 16, 16, 126, 235, 235, 235, 235, 235, 16, 16, 16, 16, 16, 0}),
      levels(3, -200, 200, {0, 2, 2, 126, 127, 127, 127, 127, 127, 0, -2, -128, -128, -128, 0}),
      levels(4, 0, 70000, {0, 2, 2, 126, 254, 255, 256, 65535, 65535, 0, 0, 0, 0, 0, 0}),
      unary("Cast<to=5>", F32, {-1.9, 1.9, 4e4, -4e4, nan}, {-1, 1, 32767, -32768, 0}),
  });
}

TEST_CASE("functions that are composed of others hold over their whole range", "[numeric][arithmetic]") {
  const std::map<std::string, double (*)(double)> functions = {
      {"Atan", std::atan},
      {"Asin", std::asin},
      {"Acos", std::acos},
      {"Sinh", std::sinh},
      {"Cosh", std::cosh},
      {"Asinh", std::asinh},
      {"Acosh", std::acosh},
      {"Atanh", std::atanh},
      {"Softplus", [](double x) { return x > 99 ? x : std::log1p(std::exp(x)); }}};
  Numbers points = {0, nan};
  for (const double x : {1e-20, 1e-4, 0.3, 0.9999, 1.0, 1.0001, 2.5, 30.0, 80.0, 1e12, 3e38, inf})
    points.insert(points.end(), {x, -x});
  std::vector<Case> cases;
  for (const DataType type : {F32, F64}) {
    const Numbers x = numbersOf(tensorOf(type, {std::ssize(points)}, points));
    for (const auto& [name, function] : functions) {
      Numbers y;
      std::ranges::transform(x, std::back_inserter(y), function);
      cases.push_back(unary(name, type, x, y));
      cases.back().tolerance = {.relative = type == F32 ? 2e-6 : 4e-15};
    }
  }
  checkOnAllTargets(cases);
}

TEST_CASE("each kind of operator agrees with the reference in every type", "[numeric][arithmetic]") {
  std::vector<Case> cases;
  for (const DataType type : {I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64}) {
    const Model model = parse(std::format(
        R"(g ({0}[3,19] a, {0}[19] b) => (sum, product, quotient, less, larger, total, top, dot, turned, real)
        <int64[1] last = {{1}}, int64[4] pads = {{1, 0, 0, 2}}> {{
      sum = Add(a, b)
      product = Mul(a, b)
      quotient = Div(a, b)
      less = Less(a, b)
      larger = Where(less, b, a)
      total = ReduceSum(a, last)
      top = ArgMax<axis=1>(a)
      dot = MatMul(a, b)
      padded = Pad<mode="reflect">(a, pads)
      turned = Transpose(padded)
      real = Cast<to=1>(a) }})",
        textOf(type)));
    cases.push_back(referenceCase(textOf(type), model, randomInputs(model)));
  }
  checkOnAllTargets(cases);
}

TEST_CASE("an index out of range fails the run and names the node", "[numeric][arithmetic]") {
  const Model model = parse("g (float[4] x, int64[2] at) => (y) { [lookup] y = Gather(x, at) }");
  const Tensor x = tensorOf(F32, {4}, ramp(4));
  for (const CompileOptions& target : allTargets()) {
    INFO(describe(target));
    const Program program = compile(model, target);
    for (const double index : {4.0, -5.0, 4294967296.0, -9e18}) {
      CHECK_THROWS_WITH(program.run({{"x", x}, {"at", tensorOf(I64, {2}, {0, index})}}),
                        Catch::Matchers::ContainsSubstring("lookup"));
    }
    CHECK(numbersOf(program.run({{"x", x}, {"at", tensorOf(I64, {2}, {-4, 3})}})[0]) == Numbers{0, 3});
  }
}

}  // namespace warpweld::test
