#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <thread>

#include "runtime/program/variant_cache.hpp"
#include "runtime/tensor/shape.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A program that counts how often it generates code.
struct Counted {
  explicit Counted(const Model& model)
      : program(compile(model, {.onProgress = [this](const Progress& progress) {
                          imports += progress.stage == "importing" ? 1 : 0;
                        }})) {}

  std::atomic<int> imports = 0;
  Program program;
};

std::string weights(const std::string& name, const Shape& shape) {
  std::string list;
  for (const double number : numbersOf(randomTensor(DataType::F32, shape, elementCount(shape), -0.2, 0.2)))
    list += std::format("{}{:.3f}", list.empty() ? "" : ",", number);
  return std::format("{} {} = {{{}}}", textOf(DataType::F32, shape), name, list);
}

/// Each kind of convolution, a pool, and a skip connection that is resized to the input's size.
Model segmenter() {
  return parse(std::format(R"(g (float[batch,3,height,width] x) => (y) <{}, {}, {}, {}, {}> {{
    stem = Conv<pads = [1,1,1,1], strides = [2,2]>(x, first)
    active = Relu(stem)
    wide = Conv<pads = [1,1,1,1]>(active, square)
    apart = Conv<pads = [2,2,2,2], group = 32>(wide, depthwise)
    pooled = MaxPool<kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]>(apart)
    mean = GlobalAveragePool(pooled)
    scaled = Mul(pooled, mean)
    mixed = Conv(scaled, pointwise)
    up = ConvTranspose<strides = [2,2]>(mixed, transposed)
    size = Shape(x)
    back = Resize<mode = "linear">(up, , , size)
    y = Add(back, x) }})",
                           weights("first", {32, 3, 3, 3}), weights("square", {32, 32, 3, 3}),
                           weights("depthwise", {32, 1, 5, 5}), weights("pointwise", {20, 32, 1, 1}),
                           weights("transposed", {20, 3, 2, 2})));
}

Model encoder() {
  return parse(std::format(R"(g (float[batch,length,32] x) => (y)
    <{}, {}, int64[4] heads = {{0, 0, 2, 16}}, int64[3] whole = {{0, 0, 32}}, int64[1] along = {{1}}> {{
    projected = MatMul(x, w)
    split = Reshape(projected, heads)
    q = Transpose<perm = [0,2,1,3]>(split)
    k = Transpose<perm = [0,2,3,1]>(split)
    scores = MatMul(q, k)
    shares = Softmax(scores)
    mixed = MatMul(shares, q)
    turned = Transpose<perm = [0,2,1,3]>(mixed)
    joined = Reshape(turned, whole)
    normal = LayerNormalization(joined, gain)
    y = ReduceMean(normal, along) }})",
                           weights("w", {32, 32}), weights("gain", {32})));
}

NamedTensors inputOf(const Shape& shape) {
  return {{"x", randomTensor(DataType::F32, shape, elementCount(shape))}};
}

/// Checks each request against the reference, and that only the first generates code. The `tiny` ones may
/// take another variant.
void checkCompiledOnce(const Model& model, const std::vector<NamedTensors>& requests,
                       const std::vector<NamedTensors>& tiny = {}) {
  const Counted counted(model);
  const Program reference = compile(model, {.target = Target::Reference});
  const auto check = [&](const NamedTensors& inputs) {
    INFO(inputs[0].describe());
    CHECK(compare(counted.program.run(inputs)[0], reference.run(inputs)[0], Tolerance{1e-4, 1e-4}).empty());
  };
  std::ranges::for_each(requests, check);
  CHECK(counted.imports == 1);
  std::ranges::for_each(tiny, check);
}

TEST_CASE("a convolutional network is compiled once for all sizes", "[shapes]") {
  checkCompiledOnce(
      segmenter(),
      {inputOf({1, 3, 40, 50}), inputOf({2, 3, 7, 33}), inputOf({1, 3, 1, 130}), inputOf({3, 3, 65, 64})},
      {inputOf({1, 3, 1, 1}), inputOf({3, 3, 65, 2})});
}

TEST_CASE("a transformer is compiled once for all lengths", "[shapes]") {
  checkCompiledOnce(encoder(), {inputOf({2, 20, 32}), inputOf({1, 1, 32}), inputOf({3, 17, 32}),
                                inputOf({1, 65, 32}), inputOf({1, 300, 32})});
}

TEST_CASE("a warp is compiled once for all pictures and grids", "[shapes]") {
  const Model model = parse(std::format(R"(g (float[1,3,h,w] x, float[1,rows,columns,2] grid) => (y) {{
    y = GridSample<mode = "{}">(x, grid) }})",
                                        GENERATE("nearest", "linear", "cubic")));
  const auto request = [](int64_t h, int64_t w, int64_t rows, int64_t columns) {
    NamedTensors inputs = inputOf({1, 3, h, w});
    inputs.add("grid", randomTensor(DataType::F32, {1, rows, columns, 2}, 7, -1.2, 1.2));
    return inputs;
  };
  checkCompiledOnce(
      model, {request(20, 30, 21, 40), request(4, 4, 3, 17), request(33, 65, 1, 1), request(9, 8, 5, 16)},
      {request(1, 1, 3, 17), request(9, 2, 1, 1)});
}

TEST_CASE("DeformConv and RoiAlign are compiled once", "[shapes]") {
  const Model model =
      parse(std::format(R"(g (float[batch,4,h,w] x, float[n,4] boxes, int64[n] images) => (y) <{}, {}> {{
    offsets = Conv<pads = [1,1,1,1]>(x, shifts)
    features = DeformConv<pads = [1,1,1,1]>(x, filters, offsets)
    y = RoiAlign<output_height = 3, output_width = 2, sampling_ratio = 2>(features, boxes, images) }})",
                        weights("shifts", {18, 4, 3, 3}), weights("filters", {5, 4, 3, 3})));
  const auto request = [](int64_t batch, int64_t h, int64_t w, int64_t n) {
    NamedTensors inputs = inputOf({batch, 4, h, w});
    inputs.add("boxes", randomTensor(DataType::F32, {n, 4}, 3, -2, static_cast<double>(std::max(h, w))));
    inputs.add("images", randomTensor(DataType::I64, {n}, 4, 0, static_cast<double>(batch)));
    return inputs;
  };
  checkCompiledOnce(model,
                    {request(2, 9, 20, 7), request(1, 2, 2, 1), request(3, 17, 5, 40), request(1, 2, 33, 3)},
                    {request(1, 1, 1, 1)});
}

TEST_CASE("sorts and scatters are compiled once", "[shapes]") {
  const std::string write = GENERATE("ScatterElements<axis = 1>(x, at, doubled)",
                                     "ScatterND<reduction = \"add\">(x, rows, copies)");
  const Model model = parse(std::format(
      R"(g (float[n,m] x) => (y) <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] four = {{4}}> {{
    length = Shape<start = 1>(x)
    half = Div(length, two)
    k = Min(half, four)
    best, at = TopK(x, k)
    doubled = Add(best, best)
    means = ReduceMean<keepdims = 1>(x, one)
    top, rows = TopK<axis = 0>(means, two)
    copies = GatherND(x, rows)
    y = {} }})",
      write));
  checkCompiledOnce(model, {inputOf({5, 40}), inputOf({2, 2}), inputOf({33, 7}), inputOf({3, 700})});
}

TEST_CASE("the bits do not depend on which shape came first, or on other threads", "[shapes]") {
  const std::vector<Shape> shapes{{1, 300, 32}, {2, 5, 32}, {1, 1, 32}, {4, 33, 32}};
  const Program inOrder = compile(encoder());
  const Counted atOnce(encoder());
  std::vector<Tensor> outputs(shapes.size());
  {
    std::vector<std::jthread> threads;
    for (size_t i = shapes.size(); i-- > 0;)
      threads.emplace_back([&, i] { outputs[i] = atOnce.program.run(inputOf(shapes[i]))[0]; });
  }
  for (size_t i = 0; i < shapes.size(); ++i)
    CHECK(compare(outputs[i], inOrder.run(inputOf(shapes[i]))[0], Tolerance{}).empty());
  CHECK(atOnce.imports == 1);
}

TEST_CASE("only so many shapes are remembered", "[shapes]") {
  const Counted counted(parse("g (float[n] x) => (y) { y = Neg(x) }"));
  for (int64_t n = 1; n < 1000; ++n) counted.program.run(inputOf({n}));
  CHECK(counted.imports == 1);
  CHECK(counted.program.compilations().size() == VariantCache::instanceCapacity);
}

TEST_CASE("a prepared shape gets code of its own", "[shapes]") {
  const Counted counted(parse("g (float[n] x) => (y) { y = Neg(x) }"));
  counted.program.run(inputOf({5}));
  CHECK_FALSE(counted.program.prepare(inputOf({5})).kernels.at(0).parameters.empty());
  CHECK(counted.imports == 2);
}

TEST_CASE("an operator that needs a fixed size pins that dimension alone, and is named", "[shapes]") {
  const Counted counted(parse(R"(g (float[rows,columns] x, float[n] other) => (y, z) {
    y = Unique<axis = 0>(x)
    z = Neg(other) })"));
  const auto run = [&](int64_t columns, int64_t n) {
    const int before = counted.imports;
    counted.program.run({{"x", inputOf({2, columns})[0]}, {"other", inputOf({n})[0]}});
    return counted.imports > before;
  };
  CHECK(run(5, 3));
  CHECK_FALSE(run(5, 40));
  CHECK(run(6, 3));
  const std::vector<std::string> notes = counted.program.compilations().at(0).pinned;
  CAPTURE(notes);
  CHECK(std::ranges::any_of(notes, [](const std::string& note) {
    return note.find("columns") != std::string::npos && note.find("Unique") != std::string::npos;
  }));
}

TEST_CASE("a size that the model works out in floats compiles nothing", "[shapes]") {
  const Counted counted(parse(R"(g (float[n] x) => (y) {
    length = Shape(x)  real = Cast<to = 1>(length)  root = Sqrt(real)  size = Cast<to = 7>(root)
    y = Resize(x, , , size) })"));
  for (const int64_t root : {3, 7, 1, 20})
    CHECK(counted.program.run(inputOf({root * root}))[0].shape() == Shape{root});
  CHECK(counted.imports == 1);
}

TEST_CASE("dimensions whose product the model holds as a constant are pinned", "[shapes]") {
  const Program program =
      compile(parse(R"(g (float[n,m] x) => (y) <int64[1] to = {12}> { y = Reshape(x, to) })"));
  CHECK(numbersOf(program.run({{"x", tensorOf(DataType::F32, {3, 4}, ramp(12))}})[0]) == ramp(12));
  CHECK(program.compilations().at(0).pinned.size() == 2);
  CHECK(numbersOf(program.run({{"x", tensorOf(DataType::F32, {6, 2}, ramp(12))}})[0]) == ramp(12));
}

TEST_CASE("a size that the model refuses is named in numbers, before and after one that it takes",
          "[shapes]") {
  const Program program =
      compile(parse(R"(g (float[n] x) => (y) <int64[2] to = {-1, 4}> { y = Reshape(x, to) })"));
  for (int round = 0; round < 2; ++round) {
    CHECK_THROWS_WITH(program.run(inputOf({10})), ContainsSubstring("Reshape") && ContainsSubstring("[10]"));
    CHECK(program.run(inputOf({12}))[0].shape() == Shape{3, 4});
  }
}

}  // namespace
}  // namespace warpweld::test
