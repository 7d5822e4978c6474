// A NaN, an infinity or a no-data mark reaches only the outputs that read it.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <random>

#include <warpweld/verify.hpp>

#include "runtime/tensor/shape.hpp"
#include "test/support/architectures.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

struct Conv {
  /// Batch, channels, and two or three spatial axes.
  Shape input;
  int64_t filters = 1;
  /// Before each axis, and then after each.
  Shape pads;
  int64_t groups = 1;
  Shape dilations = Shape(input.size() - 2, 1);
};

/// The weights are positive and alike, so that an output is as large as what it reads, and a relative
/// tolerance means something.
Model modelOf(const Conv& conv) {
  Shape filter(conv.input.size(), 3);
  filter[0] = conv.filters;
  filter[1] = conv.input[1] / conv.groups;
  const Tensor weights = randomTensor(DataType::I64, filter, 1, 20, 100);
  const Shape list(weights.data<int64_t>(), weights.data<int64_t>() + weights.size());
  return parse(
      std::format("g ({} x) => (y) <{} w = {{{}}}> {{ sum = Conv<pads = [{}], group = {}, dilations = "
                  "[{}]>(x, w)\n y = Neg(sum) }}",
                  textOf(DataType::F32, conv.input), textOf(DataType::F32, filter), listOf(list),
                  listOf(conv.pads), conv.groups, listOf(conv.dilations)));
}

/// Data of a size from 0.5 to 1 and of the mark's sign, with `mark` in two corners, in all channels of one
/// pixel, and at a few random places.
Tensor withMarks(const Shape& shape, float mark) {
  const Tensor x = randomTensor(DataType::F32, shape, 2, std::copysign(0.5, mark), std::copysign(1.0, mark));
  const std::span elements(x.mutableData<float>(), x.size());
  elements.front() = elements.back() = mark;
  for (int64_t channel = 0; channel < shape[1]; ++channel)
    elements[channel * x.strides()[1] + 5 * shape.back() + 2] = mark;
  std::mt19937 random(3);
  for (int i = 0; i < 3; ++i) elements[random() % elements.size()] = mark;
  return x;
}

}  // namespace

TEST_CASE("Winograd keeps an outlier to the outputs that read it", "[contraction]") {
  // Between them: both sizes of patch, both ways to share the work, ragged edges, windows wholly in the
  // padding, groups, dilations that divide the sides or not, and a volume.
  const Conv conv = GENERATE(
      Conv{{1, 32, 24, 24}, 32, {1, 1, 1, 1}}, Conv{{2, 37, 22, 27}, 50, {0, 2, 3, 0}},
      Conv{{1, 200, 7, 9}, 150, {1, 1, 1, 1}}, Conv{{2, 96, 23, 24}, 192, {1, 1, 1, 1}, 3},
      Conv{{1, 32, 47, 48}, 48, {2, 3, 2, 3}, 1, {2, 3}}, Conv{{2, 16, 5, 15, 16}, 32, {1, 1, 1, 1, 1, 1}},
      Conv{{1, 32, 7, 31, 16}, 32, {2, 2, 0, 0, 2, 1}, 2, {2, 2, 1}});
  const Model model = modelOf(conv);
  const Program reference = compile(model, {.target = Target::Reference});
  for (const std::string& arch : runnableArchitectures()) {
    const Program program = compile(model, {.arch = arch});
    CAPTURE(conv.input, arch);
    REQUIRE(std::ranges::any_of(program.prepareShapes().kernels, [](const KernelInfo& kernel) {
      return kernel.schedule.starts_with("Winograd");
    }));
    for (const double mark : {nan, inf, -inf, -9999.0, 1e10, -1e30}) {
      const NamedTensors inputs{{"x", withMarks(conv.input, static_cast<float>(mark))}};
      CAPTURE(mark);
      CHECK_THAT(compare(program.run(inputs)["y"], reference.run(inputs)["y"], Tolerance{.relative = 2e-5}),
                 Catch::Matchers::Equals(""));
    }
  }
  const NamedTensors inputs{{"x", withMarks(conv.input, -9999)}};
  const VerifyReport report = verify(model, {}, {.inputs = inputs});
  INFO(report.text());
  CHECK(report.passed());
  Case anyShape = withSymbolicExtents(referenceCase("any shape", model, inputs));
  anyShape.tolerance = Tolerance{.relative = 2e-5};
  CHECK_THAT(runCase(anyShape, {}), Catch::Matchers::Equals(""));
}

}  // namespace warpweld::test
