// Conv, ConvTranspose and the pools.

#include <catch2/catch_test_macros.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

struct Layer {
  Shape x;
  Shape filter;
  std::string attributes = "group=1";
};

Case againstReference(std::string_view op, const Layer& layer, DataType type = DataType::F32) {
  const std::string name = std::format("{}<{}>({} x, {} w)", op, layer.attributes, textOf(type, layer.x),
                                       textOf(type, layer.filter));
  const Model model = parse(std::format("g ({} x, {} w) => (y) {{ y = {}<{}>(x, w) }}", textOf(type, layer.x),
                                        textOf(type, layer.filter), op, layer.attributes));
  return referenceCase(name, model, randomInputs(model));
}

/// The same with the filter as a weight, which a target may pack when it compiles.
Case withConstantFilter(std::string_view op, const Layer& layer) {
  std::string weights;
  for (const double weight : numbersOf(randomTensor(DataType::F32, layer.filter, 2))) {
    weights += std::format("{}{:.3f}", weights.empty() ? "" : ",", weight);
  }
  const Model model =
      parse(std::format("g (float[{}] x) => (y) <float[{}] w = {{{}}}> {{ y = {}<{}>(x, w) }}",
                        listOf(layer.x), listOf(layer.filter), weights, op, layer.attributes));
  return referenceCase(
      std::format("{}<{}>([{}], constant [{}])", op, layer.attributes, listOf(layer.x), listOf(layer.filter)),
      model, randomInputs(model));
}

void sweep(std::string_view op, const std::vector<Layer>& layers) {
  std::vector<Case> cases;
  for (const Layer& layer : layers) {
    cases.push_back(againstReference(op, layer));
    cases.push_back(withConstantFilter(op, layer));
  }
  checkOnAllTargets(cases);
}

Case line(std::string_view node, const Numbers& x, const Numbers& filter, const Numbers& y) {
  const Model model = parse(std::format("g (float[1,1,{}] x, float[1,1,{}] w) => (y) {{ y = {}(x, w) }}",
                                        x.size(), filter.size(), node));
  return caseOf(std::string(node), model, {x, filter}, {y});
}

Case depthwiseWithMultiplier() {
  const Numbers x = numbersOf(randomTensor(DataType::F32, {2, 2, 6, 6}, 1));
  const Numbers filter = numbersOf(randomTensor(DataType::F32, {32, 1, 3, 3}, 2));
  Numbers y(size_t{2} * 32 * 4 * 4);
  for (size_t i = 0; i < y.size(); ++i) {
    const size_t channel = i / 16 % 32;
    const size_t corner = (i / 512 * 2 + channel / 16) * 36 + i / 4 % 4 * 6 + i % 4;
    for (size_t tap = 0; tap < 9; ++tap)
      y[i] += x[corner + tap / 3 * 6 + tap % 3] * filter[channel * 9 + tap];
  }
  return caseOf("16 filters a channel",
                parse("g (float[2,2,6,6] x, float[32,1,3,3] w) => (y) { y = Conv<group=2>(x, w) }"),
                {x, filter}, {y});
}

}  // namespace

TEST_CASE("depthwise Conv whose filter covers the whole image skips no channel", "[numeric][conv][fault]") {
  const Numbers x = {10, 10, 10, 10, 21, 22, 23, 24, 10, 20, 30, 40, 0, 0, 0, 0};
  const Numbers y = {6010, 7046, 11000, 9000};
  const Model given =
      parse("g (float[1,4,2,2] x, float[4,1,2,2] w, float[4] b) => (y) { y = Conv<group=4>(x, w, b) }");
  const Model stored = parse(R"(g (float[1,4,2,2] x) => (y)
      <float[4,1,2,2] w = {0.25,0.25,0.25,0.25, 0,1,0,1, 10,20,30,40, 50,50,50,50}, float[4] b = {6000,7000,8000,9000}> {
    y = Conv<group=4>(x, w, b) })");
  checkOnAllTargets({caseOf("the filter as an input", given,
                            {x,
                             {0.25, 0.25, 0.25, 0.25, 0, 1, 0, 1, 10, 20, 30, 40, 50, 50, 50, 50},
                             {6000, 7000, 8000, 9000}},
                            {y}),
                     caseOf("the filter as a weight", stored, {x}, {y})});
}

TEST_CASE("windows are padded and counted as ONNX defines", "[numeric][conv]") {
  checkOnAllTargets({
      depthwiseWithMultiplier(),
      line(R"(Conv<auto_pad="SAME_UPPER", dilations=[2]>)", ramp(5, 1), {1, 10, 100},
           {310, 420, 531, 42, 53}),
      line(R"(Conv<auto_pad="SAME_UPPER">)", ramp(3, 1), {1, 10}, {21, 32, 3}),
      line(R"(Conv<auto_pad="SAME_LOWER">)", ramp(3, 1), {1, 10}, {10, 21, 32}),
      line(R"(Conv<auto_pad="SAME_LOWER", strides=[3]>)", ramp(6, 1), {2}, {2, 8}),
      line(R"(ConvTranspose<auto_pad="SAME_UPPER", strides=[2]>)", {1, 2, 3}, {1, 1, 1}, {1, 1, 3, 2, 5, 3}),
      line(R"(ConvTranspose<auto_pad="SAME_LOWER", strides=[2]>)", {1, 2, 3}, {1, 1, 1}, {1, 3, 2, 5, 3, 3}),
      line("ConvTranspose<strides=[2], output_shape=[6]>", {1, 2, 3}, {1, 1, 1}, {1, 3, 2, 5, 3, 3}),
      line("ConvTranspose<strides=[2], pads=[1,1], output_padding=[1]>", {1, 2}, {1, 10, 100},
           {10, 102, 20, 200}),
      caseOf("the overhang of ceil_mode is not counted", parse(R"(g (float[1,1,4,4] x) => (y) {
               y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x) })"),
             {ramp(16, 1)}, {{14.0 / 9, 30.0 / 9, 2, 57.0 / 9, 11, 6, 4.5, 7.5, 4}}),
      caseOf("a dilated window counts only its taps inside, on an axis too long for a table",
             parse(R"(g (float[1,1,140001] x) => (y) {
               y = AveragePool<kernel_shape=[3], dilations=[2], pads=[2,2], strides=[2]>(x) })"),
             {Numbers(140001, 6)}, {Numbers(70001, 6)}),
      caseOf("an empty tensor may have vast axes", parse(R"(g (float[1] x) => (y)
               <int64[3] s = {0, 4294967296, 7}> {
               e = Expand(x, s)  p = ReduceProd(e)  y = Add(p, x) })"),
             {{2}}, {{3}}),
      caseOf("so may an empty filter", parse(R"(g (float[1] x) => (y)
               <int64[4] s = {1, 0, 1000000, 1000000}> { e = Expand(x, s)  y = Conv(e, e, x) })"),
             {{2}}, {{2}}),
      caseOf("the first maximum's index counts the channels before it",
             parse(R"(g (float[1,2,3] x) => (y, at) {
               y, at = MaxPool<kernel_shape=[2], strides=[2], pads=[0,1]>(x) })"),
             {{5, 5, -1, 1, 2, -3}}, {{5, -1, 2, -3}, {0, 2, 4, 5}}),
  });
}

TEST_CASE("every kind of Conv agrees with the reference", "[numeric][conv]") {
  sweep("Conv", {
                    {{2, 3, 19}, {5, 3, 4}, "strides=[2], pads=[3,1]"},
                    {{1, 9, 7, 11}, {17, 9, 1, 1}},
                    {{1, 4, 7, 9}, {8, 4, 1, 1}, "strides=[2,2], pads=[1,0,0,1]"},
                    {{2, 5, 9, 13}, {7, 5, 3, 3}, "pads=[1,1,1,1]"},
                    {{1, 3, 15, 17}, {4, 3, 7, 7}, "strides=[2,2], pads=[3,3,3,3]"},
                    {{1, 2, 11, 12}, {3, 2, 3, 2}, "dilations=[2,3], strides=[1,2], pads=[0,2,1,0]"},
                    {{1, 6, 8, 8}, {9, 2, 3, 3}, R"(group=3, auto_pad="SAME_LOWER", strides=[2,2])"},
                    {{2, 19, 6, 10}, {19, 1, 3, 3}, R"(group=19, auto_pad="SAME_UPPER")"},
                    {{1, 3, 9, 9}, {12, 1, 5, 5}, "group=3, strides=[2,2], pads=[2,2,2,2]"},
                    {{1, 2, 2, 2}, {2, 2, 3, 3}, "pads=[4,4,4,4]"},
                    {{1, 2, 5, 5}, {3, 2, 5, 5}, R"(auto_pad="VALID")"},
                    {{1, 4, 4, 5, 6},
                     {6, 2, 2, 3, 2},
                     "group=2, strides=[1,2,1], dilations=[2,1,2], pads=[1,1,0,0,1,1]"},
                });
}

TEST_CASE("every kind of ConvTranspose agrees with the reference", "[numeric][conv]") {
  sweep("ConvTranspose", {
                             {{2, 3, 9}, {3, 5, 4}, "strides=[3], pads=[2,1], output_padding=[2]"},
                             {{1, 5, 6, 7}, {5, 9, 4, 4}, "strides=[2,2], pads=[1,1,1,1]"},
                             {{1, 4, 3, 5}, {4, 3, 2, 2}, "strides=[2,2]"},
                             {{1, 2, 4, 4}, {2, 2, 2, 1}, "strides=[3,3]"},
                             {{1, 3, 5, 6}, {3, 2, 3, 3}, "dilations=[2,3], strides=[2,1]"},
                             {{2, 6, 4, 5}, {6, 2, 3, 3}, R"(group=3, strides=[2,2], auto_pad="SAME_UPPER")"},
                             {{1, 9, 4, 5}, {9, 1, 3, 2}, R"(group=9, strides=[2,3], auto_pad="SAME_LOWER")"},
                             {{1, 2, 3, 3}, {2, 2, 3, 3}, "strides=[3,2], output_shape=[10,6]"},
                             {{1, 2, 3, 4, 3}, {2, 3, 2, 3, 2}, "strides=[2,1,2], pads=[0,1,1,1,0,0]"},
                         });
}

TEST_CASE("convolutions agree with the reference in every type", "[numeric][conv]") {
  std::vector<Case> cases;
  for (const DataType type : {DataType::F16, DataType::BF16, DataType::F64}) {
    cases.push_back(againstReference("Conv", {{1, 5, 6, 9}, {7, 5, 3, 3}, "pads=[1,1,1,1]"}, type));
    cases.push_back(againstReference("Conv", {{1, 5, 6, 9}, {5, 1, 3, 3}, "group=5"}, type));
    cases.push_back(againstReference("ConvTranspose", {{1, 3, 4, 5}, {3, 2, 3, 3}, "strides=[2,2]"}, type));
  }
  cases.push_back(
      againstReference("ConvInteger", {{1, 5, 6, 9}, {7, 5, 3, 3}, "pads=[1,1,1,1]"}, DataType::I8));
  checkOnAllTargets(cases);
}

}  // namespace warpweld::test
