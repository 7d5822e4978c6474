// What ONNX's conformance cases leave out of the operators that are composed from many ops.

#include <catch2/catch_test_macros.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

/// The operands count up from 1.
Case einsum(std::string_view equation, const std::vector<Shape>& shapes, const Numbers& expected) {
  std::string signature;
  std::string names;
  std::vector<Numbers> inputs;
  for (const Shape& shape : shapes) {
    const char* comma = inputs.empty() ? "" : ", ";
    signature += std::format("{}float[{}] x{}", comma, listOf(shape), inputs.size());
    names += std::format("{}x{}", comma, inputs.size());
    inputs.push_back(ramp(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()), 1));
  }
  const Model model =
      parse(std::format("g ({}) => (y) {{ y = Einsum<equation=\"{}\">({}) }}", signature, equation, names));
  return caseOf(std::string(equation), model, inputs, {expected});
}

}  // namespace

TEST_CASE("Einsum broadcasts, takes diagonals and orders an implicit result", "[numeric][composed]") {
  checkOnAllTargets({
      einsum("ij,jk,kl->li", {{2, 2}, {2, 2}, {2, 1}}, {27, 59}),
      einsum("ij,jk->k", {{2, 1}, {3, 2}}, {27, 36}),
      einsum("...i,...i", {{2, 1, 2}, {2, 2}}, {5, 11, 11, 25}),
      einsum("ii", {{2, 2}}, {5}),
      einsum("a,B", {{2}, {3}}, {1, 2, 2, 4, 3, 6}),
  });
}

TEST_CASE("a recurrent operator stops each sequence at its length, in both directions",
          "[numeric][composed]") {
  // With these weights the state is a running sum.
  const Model model = parse(R"(g (float[3,2,1] x, int32[2] lengths) => (y, last) <float[2,1,1] one = {1, 1}> {
    y, last = RNN<direction="bidirectional", activations=["Relu", "Relu"]>(x, one, one, "", lengths) })");
  checkOnAllTargets({caseOf("RNN", model, {{1, 10, 2, 20, 3, 30}, {3, 2}},
                            {{1, 10, 6, 30, 3, 30, 5, 20, 6, 0, 3, 0}, {6, 30, 6, 30}})});
}

TEST_CASE("adaptive RoiAlign counts the samples that fall outside the image", "[numeric][composed]") {
  // A sample for each pixel of the region. On a plane of ones, 6 by 6 of them lie within a pixel of the
  // image.
  const Model model = parse(
      R"(g (float[2,1,4,4] x, float[3,4] boxes, int64[3] batch) => (y) { y = RoiAlign(x, boxes, batch) })");
  Numbers pixels = ramp(16);
  pixels.resize(32, 1);
  checkOnAllTargets(model, {pixels, {0, 0, 4, 4, 1, 0, 3, 1, -16, -16, 16, 16}, {0, 0, 1}},
                    {7.5, 1.5, 36.0 / 1024});
}

TEST_CASE("ConvTranspose with SAME padding multiplies the size even by a stride past its kernel",
          "[numeric][composed]") {
  checkOnAllTargets(
      parse(
          R"(g (float[1,1,2] x, float[1,1,1] w) => (y) { y = ConvTranspose<auto_pad="SAME_LOWER", strides=[2]>(x, w) })"),
      {{1, 2}, {3}}, {3, 0, 6, 0});
}

}  // namespace warpweld::test
