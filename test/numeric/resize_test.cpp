// Resize and Upsample where ONNX is silent or engines have gone wrong, and in every mode.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string bySizes(DataType type, const Shape& from, const Shape& to, std::string_view attributes) {
  return std::format(R"(g ({} x) => (y) <int64[{}] sizes = {{{}}}> {{ y = Resize<{}>(x, "", "", sizes) }})",
                     textOf(type, from), to.size(), listOf(to), attributes);
}

Case row(std::string name, std::string_view attributes, const Numbers& x, const Numbers& y) {
  return caseOf(std::move(name),
                parse(bySizes(DataType::F32, {1, 1, 1, std::ssize(x)}, {1, 1, 1, std::ssize(y)}, attributes)),
                {x}, {y});
}

Case scaledRow(std::string name, std::string_view attributes, double scale, const Numbers& x,
               const Numbers& y) {
  const std::string text = std::format(
      R"(g (float[1,1,1,{}] x) => (y) <float[4] s = {{1,1,1,{}}}> {{ y = Resize<{}>(x, "", s) }})", x.size(),
      scale, attributes);
  return caseOf(std::move(name), parse(text), {x}, {y});
}

Case oldRow(std::string_view node, int opset, double scale, const Numbers& x, const Numbers& y) {
  const std::string text = std::format(
      "g (float[1,1,1,{}] x) => (y) <float[4] s = {{1,1,1,{}}}> {{ y = {} }}", x.size(), scale, node);
  return caseOf(std::format("{} in opset {}", node, opset), parse(text, opset), {x}, {y});
}

Case againstReference(DataType type, const Shape& from, const Shape& to, const std::string& attributes) {
  const Model model = parse(bySizes(type, from, to, attributes));
  return referenceCase(std::format("{} to {} with {}", textOf(type, from), listOf(to), attributes), model,
                       randomInputs(model));
}

/// One axis shrinks and the other grows.
std::vector<Case> everyCoordinateMode(const std::vector<std::string>& variants) {
  std::vector<Case> cases;
  for (const std::string& variant : variants) {
    for (const std::string_view coordinates : {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                               "align_corners", "asymmetric", "tf_half_pixel_for_nn"}) {
      cases.push_back(
          againstReference(DataType::F32, {1, 2, 14, 9}, {1, 2, 5, 21},
                           std::format("{}, coordinate_transformation_mode=\"{}\"", variant, coordinates)));
    }
    const Model crop = parse(std::format(
        R"(g (float[1,2,14,9] x) => (y) <float[4] roi = {{0.1, -0.3, 0.9, 1.2}}, int64[2] sizes = {{5, 21}}> {{
             y = Resize<{}, axes=[2,3], extrapolation_value=7.0, coordinate_transformation_mode="tf_crop_and_resize">(x, roi, "", sizes) }})",
        variant));
    cases.push_back(referenceCase(variant + " of a crop", crop, randomInputs(crop)));
  }
  return cases;
}

Model shrinking1080(std::string_view output) {
  return parse(std::format(R"(g (float[1080] x) => ({} y) <float[1] s = {{0.9}}> {{ y = Resize(x, "", s) }})",
                           output));
}

int64_t outputSize(const Model& model) {
  return referenceCase("", model, randomInputs(model)).expected[0].size();
}

}  // namespace

TEST_CASE("Resize gives the documented answers", "[numeric][resize]") {
  Numbers floors;
  for (int i = 0; i < 64; ++i) floors.push_back(std::floor(26.0 * i / 64));
  checkOnAllTargets({
      row("antialias repeats the edge", R"(mode="linear", antialias=1)", ramp(4), {0.625, 2.375}),
      row("or renormalises", R"(mode="linear", antialias=1, exclude_outside=1)", ramp(4),
          {5.0 / 7, 16.0 / 7}),
      row("a tie is exact", R"(nearest_mode="round_prefer_ceil")", ramp(20), {1, 5, 8, 11, 15, 18}),
      row("a floor is exact", R"(nearest_mode="floor", coordinate_transformation_mode="asymmetric")",
          ramp(26), floors),
      row("one pixel is sampled at 0",
          R"(mode="linear", coordinate_transformation_mode="pytorch_half_pixel")", {3, 5, 9}, {3}),
      row("nearest copies", R"(mode="nearest")", {nan, 1, inf}, {nan, nan, 1, 1, inf, inf}),
      scaledRow("doubling is not repetition", R"(nearest_mode="floor")", 2, {1, 2, 3, 4},
                {1, 1, 1, 2, 2, 3, 3, 4}),
      scaledRow("the given scale holds", R"(mode="nearest")", 1.5, ramp(3), {0, 0, 1, 2}),
      scaledRow("align_corners takes the whole length",
                R"(mode="linear", coordinate_transformation_mode="align_corners")", 0.6, {1, 2, 3, 4},
                {1, 4}),
      caseOf("integers round",
             parse(R"(g (uint8[1,1,2,4] x) => (uint8[1,1,1,2] y) <float[4] s = {1, 1, 0.6, 0.6}> {
               y = Resize<mode="linear">(x, "", s) })"),
             {ramp(8, 1)}, {{3, 4}}),
      caseOf("integer ties go to even", parse(bySizes(DataType::I8, {4}, {2}, R"(mode="linear")")),
             {{0, 1, 1, 2}}, {{0, 2}}),
      caseOf("integers saturate", parse(bySizes(DataType::U8, {2}, {4}, R"(mode="cubic")")), {{0, 255}},
             {{0, 58, 197, 255}}),
      caseOf("empty roi and scales are absent",
             parse(R"(g (float[2] x) => (y) <float[0] none = {}, int64[1] sizes = {4}> {
               y = Resize(x, none, none, sizes) })"),
             {{1, 2}}, {{1, 1, 2, 2}}),
  });
}

TEST_CASE("early opsets of Resize and Upsample keep their own rules", "[numeric][resize]") {
  checkOnAllTargets({
      oldRow(R"(Resize<mode="linear">(x, s))", 10, 2, {0, 1}, {0, 0.5, 1, 1}),
      oldRow("Resize(x, s)", 10, 1.5, ramp(4), {0, 0, 1, 2, 2, 3}),
      oldRow("Resize(x, s)", 10, 0.75, ramp(4), {0, 2, 3}),
      oldRow("Upsample(x, s)", 9, 1.5, ramp(2), {0, 0, 1}),
      oldRow(R"(Upsample<mode="linear", scales=[1.0, 1.0, 1.0, 2.0]>(x))", 7, 1, {0, 1}, {0, 0.5, 1, 1}),
      oldRow(R"(Upsample<mode="bilinear", height_scale=1.0, width_scale=2.0>(x))", 1, 1, {0, 1},
             {0, 0.5, 1, 1}),
  });
}

TEST_CASE("antialiased Resize equals PyTorch with exclude_outside, and ONNX's definition without",
          "[numeric][resize][fault]") {
  Numbers pixels;
  for (int i = 0; i < 63; ++i) pixels.push_back((i * i * i + 5 * i) % 19);
  auto shrink = [&](std::string_view mode, int excludeOutside, const Numbers& expected) {
    const std::string attributes =
        std::format("mode=\"{}\", antialias=1, cubic_coeff_a=-0.5, exclude_outside={}", mode, excludeOutside);
    return caseOf(attributes, parse(bySizes(DataType::F32, {1, 1, 7, 9}, {1, 1, 3, 4}, attributes)), {pixels},
                  {expected});
  };
  checkOnAllTargets({
      // From PyTorch 2.16: interpolate(x, size=(3, 4), mode=..., antialias=True).
      shrink("linear", 1,
             {8.185714, 8.120209, 9.80662, 11.612245, 7.057143, 9.340029, 6.325681, 12.996639, 8.434694,
              7.747387, 7.966899, 9.306122}),
      shrink("cubic", 1,
             {8.292526, 8.082947, 9.93015, 11.586937, 6.7804, 9.519197, 5.780221, 13.978294, 8.449951,
              7.883965, 7.671829, 9.047646}),
      // From ONNX 1.22's ReferenceEvaluator.
      shrink("linear", 0,
             {7.903125, 8.242378, 10.452744, 10.621875, 6.866176, 9.340029, 6.325681, 13.261765, 9.039062,
              7.443598, 8.275915, 10.145312}),
      shrink("cubic", 0,
             {8.127433, 8.167985, 10.404345, 10.998284, 6.654947, 9.630605, 5.475272, 14.197772, 8.796689,
              7.627462, 7.757614, 9.562957}),
  });
}

TEST_CASE("an antialiased Resize from PyTorch that will differ from PyTorch gets a warning",
          "[numeric][resize][fault]") {
  auto warnings = [](std::string_view producer, std::string_view attributes) {
    return warningsOf(Model::fromText(std::format("<producer_name: \"{}\">", producer) +
                                      bySizes(DataType::F32, {8}, {3}, attributes)));
  };
  const auto borders = warnings("pytorch", R"(mode="linear", antialias=1)");
  REQUIRE(borders.size() == 1);
  CHECK_THAT(borders[0], ContainsSubstring("node \"y\"") && ContainsSubstring("borders") &&
                             ContainsSubstring("exclude_outside=1"));
  const auto filter = warnings("pytorch", R"(mode="cubic", antialias=1, exclude_outside=1)");
  REQUIRE(filter.size() == 1);
  CHECK_THAT(filter[0], ContainsSubstring("cubic_coeff_a=-0.5"));
  CHECK(warnings("pytorch", R"(mode="linear", antialias=1, exclude_outside=1)").empty());
  CHECK(warnings("pytorch", R"(mode="linear")").empty());
  CHECK(warnings("another", R"(mode="linear", antialias=1)").empty());
}

TEST_CASE("a size that f32 and f64 floor differently is the declared one, or else f32's with a warning",
          "[numeric][resize]") {
  for (const int64_t declared : {971, 972}) {
    const Model model = shrinking1080(textOf(DataType::F32, {declared}));
    CHECK(outputSize(model) == declared);
    CHECK(warningsOf(model).empty());
  }
  for (const std::string_view declared : {"", "float[n]", "float[5]"}) {
    const Model model = shrinking1080(declared);
    CHECK(outputSize(model) == 972);
    REQUIRE(warningsOf(model).size() == 1);
    CHECK_THAT(warningsOf(model)[0], ContainsSubstring("972") && ContainsSubstring("971"));
  }
}

TEST_CASE("every nearest Resize agrees with the reference", "[numeric][resize]") {
  checkOnAllTargets(
      everyCoordinateMode({R"(nearest_mode="round_prefer_floor")", R"(nearest_mode="round_prefer_ceil")",
                           R"(nearest_mode="floor")", R"(nearest_mode="ceil")"}));
}

TEST_CASE("every interpolating Resize agrees with the reference", "[numeric][resize]") {
  std::vector<std::string> variants;
  for (const std::string_view mode : {"linear", "cubic"}) {
    for (const int flags : {0, 1, 2, 3}) {
      variants.push_back(
          std::format("mode=\"{}\", antialias={}, exclude_outside={}", mode, flags / 2, flags % 2));
    }
  }
  checkOnAllTargets(everyCoordinateMode(variants));
}

TEST_CASE("Resize agrees with the reference in every type and rank", "[numeric][resize]") {
  using enum DataType;
  std::vector<Case> cases;
  for (const DataType type : {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F64}) {
    cases.push_back(againstReference(type, {1, 2, 6, 5}, {1, 2, 4, 11}, R"(mode="nearest")"));
    // Whole-number ratios make the weights exact, so that an integer's ties are the same everywhere.
    if (type != Bool)
      cases.push_back(againstReference(type, {1, 2, 6, 5}, {1, 2, 3, 10}, R"(mode="linear")"));
  }
  for (const std::string mode : {R"(mode="nearest")", R"(mode="linear")", R"(mode="cubic", antialias=1)"}) {
    cases.push_back(againstReference(F32, {37}, {100}, mode));
    cases.push_back(againstReference(F32, {1, 2, 3, 4, 5}, {1, 2, 5, 3, 12}, mode));
    cases.push_back(againstReference(F32, {2, 9, 11, 3}, {2, 4, 23, 3}, mode));
    cases.push_back(againstReference(F32, {2, 3, 1, 40}, {3, 2, 4, 1}, mode));
    cases.push_back(againstReference(F32, {1, 3, 5, 9}, {1, 3, 20, 36}, mode));
  }
  checkOnAllTargets(cases);
}

}  // namespace warpweld::test
