// Tuning may give code for any shape another schedule than the default, and checks that at one size only.

#include <catch2/generators/catch_generators.hpp>
#include <format>

#include "test/codegen/cpu/candidates.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::test {
namespace {

using gpu::testing::initializer;

std::string withWeights(const std::string& input, const Shape& weights, const std::string& node) {
  return std::format("g (float[{}] x) => (y) <{}> {{ y = {} }}", input, initializer("float", weights, "f"),
                     node);
}

TEST_CASE("every candidate is right in code for any shape", "[codegen][candidates]") {
  const std::string text = GENERATE(
      withWeights("n,20,h,w", {40, 20, 3, 3}, "Conv<pads = [1,1,1,1]>(x, f)"),
      withWeights("n,3,h,w", {20, 3, 3, 3}, "Conv<pads = [1,1,1,1], strides = [2,2]>(x, f)"),
      withWeights("n,16,h,w", {16, 1, 3, 3}, "Conv<pads = [1,1,1,1], group = 16>(x, f)"),
      withWeights("n,6,h,w", {6, 5, 2, 2}, "ConvTranspose<strides = [2,2]>(x, f)"),
      withWeights("n,h,33", {33, 70}, "MatMul(x, f)"),
      std::string(
          "g (float[n,h,w] x) => (y) { t = Transpose<perm = [0,2,1]>(x) s = Softmax(x) y = MatMul(s, t) }"),
      std::string("g (float[n,3,h,w] x, float[n,w,h,2] at) => (y) { y = GridSample(x, at) }"));
  INFO(text.substr(0, 40) << "..." << text.substr(text.rfind('=')));
  const Model model = Model::fromText(text);
  CompileOptions options{.dims = {{"n", 2}, {"h", 13}}};
  if (text.find(",w") != std::string::npos) options.dims["w"] = 21;
  CHECK_FALSE(verifyOtherCandidates(model, options, {.inputs = makeInputs(model, options)}).empty());
}

}  // namespace
}  // namespace warpweld::test
