// Sorting, scattering, suppression and running sums, at sizes past those of the conformance cases.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

Case topK(DataType type, const Shape& shape, int64_t k, int largest) {
  const Model model =
      parse(std::format("g ({} x) => (y, at) <int64[1] k = {{{}}}> {{ y, at = TopK<largest = {}>(x, k) }}",
                        textOf(type, shape), k, largest));
  return referenceCase(std::format("top {} of {}", k, textOf(type, shape)), model, randomInputs(model));
}

Case scatter(DataType type, std::string_view reduction, int64_t width) {
  const Model model = parse(
      std::format("g ({} x, int64[600,1] at, {} u) => (y) {{ y = ScatterND<reduction = \"{}\">(x, at, u) }}",
                  textOf(type, {101, width}), textOf(type, {600, width}), reduction));
  return referenceCase(std::format("{} of {}", reduction, textOf(type)), model, randomInputs(model));
}

}  // namespace

TEST_CASE("TopK keeps equal elements in order, and takes NaN as the largest", "[numeric][ordering]") {
  const Model model = parse(
      "g (float[6] x) => (a, b) <int64[1] k = {6}> { u, a = TopK(x, k) v, b = TopK<largest = 0>(x, k) }");
  checkOnAllTargets({
      caseOf("special values", model, {{0.0, -nan, -inf, -0.0, inf, -1}},
             {{1, 4, 0, 3, 5, 2}, {2, 5, 0, 3, 4, 1}}),
      topK(DataType::F32, {2, 2500}, 300, 1),
      topK(DataType::F16, {700}, 700, 0),
      topK(DataType::F64, {3, 300}, 1, 1),
      topK(DataType::I8, {2100}, 9, 0),
      topK(DataType::U64, {257}, 256, 1),
      topK(DataType::I64, {5, 40}, 7, 0),
  });
}

TEST_CASE("a scatter applies its updates in order", "[numeric][ordering]") {
  const Model model =
      parse("g (float[3] x, int64[4] at, float[4] u) => (y) { y = ScatterElements(x, at, u) }");
  checkOnAllTargets({
      caseOf("the last stays", model, {{1, 2, 3}, {0, -1, 2, 0}, {4, 5, 6, 7}}, {{7, 2, 6}}),
      scatter(DataType::F32, "add", 300),
      scatter(DataType::F16, "add", 1),
      scatter(DataType::I8, "mul", 3),
      scatter(DataType::F64, "min", 2),
      scatter(DataType::U32, "max", 1),
      scatter(DataType::Bool, "none", 5),
  });
  const NamedTensors inputs = {{"x", tensorOf(DataType::F32, {3}, {1, 2, 3})},
                               {"at", tensorOf(DataType::I64, {4}, {0, 3, 0, 0})},
                               {"u", tensorOf(DataType::F32, {4}, ramp(4))}};
  for (const CompileOptions& target : allTargets())
    CHECK_THROWS_WITH(compile(model, target).run(inputs),
                      Catch::Matchers::ContainsSubstring("node \"y\"") &&
                          Catch::Matchers::ContainsSubstring("out of range"));
}

TEST_CASE("NonMaxSuppression of many boxes agrees with the reference", "[numeric][ordering]") {
  std::vector<Case> cases;
  for (const int most : {3, 1000}) {
    const Model model = parse(std::format(R"(g (float[2,300,4] boxes, float[2,3,300] scores) => (y)
        <int64[1] most = {{{}}}, float[1] overlap = {{0.3}}, float[1] least = {{-0.5}}> {{
      y = NonMaxSuppression(boxes, scores, most, overlap, least) }})",
                                          most));
    cases.push_back(referenceCase(std::format("at most {}", most), model, randomInputs(model)));
  }
  CHECK(cases[0].expected[0].shape() == Shape{18, 3});
  CHECK(cases[1].expected[0].shape()[0] > 6 * 64);
  checkOnAllTargets(cases);
}

TEST_CASE("a long CumSum is exact on whole numbers", "[numeric][ordering]") {
  Numbers expected;
  for (int i = 0; i < 1000; ++i) expected.insert(expected.end(), {i * (i + 1.0), (i + 1.0) * (i + 1.0)});
  checkOnAllTargets(parse("g (float[1000,2] x) => (y) <int64 axis = {0}> { y = CumSum(x, axis) }"),
                    {ramp(2000)}, expected);
}

}  // namespace warpweld::test
