// Seeded convs and matmuls of odd shapes and layouts, on each vector width. The data are small whole numbers,
// so every order of summing gives exactly the reference's result.

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <format>
#include <numeric>
#include <random>

#include "runtime/tensor/guarded.hpp"
#include "runtime/tensor/shape.hpp"
#include "test/codegen/cpu/candidates.hpp"
#include "test/support/architectures.hpp"
#include "test/support/gpu.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Choices = std::initializer_list<int64_t>;

/// Builds one graph around `sum = OP(x, w)`.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool oneIn(int64_t count) { return between(1, count) == 1; }
  int64_t pick(Choices choices) { return choices.begin()[between(0, std::ssize(choices) - 1)]; }

  void setType(DataType type) { type_ = type; }

  /// An input on guarded memory, with the axis `minor` innermost.
  void input(const std::string& name, const Shape& shape, int64_t minor) {
    const auto edge = oneIn(2) ? GuardedEdge::Start : GuardedEdge::End;
    const Tensor tensor = guardedTensor(type_, shape, orderedStrides(shape, orderWith(minor, shape)), edge);
    tensor.copyFrom(tensorOf(type_, shape, numbersOf(smallNumbers(shape))));
    inputs_.add(name, tensor);
    signature_ += std::format("{}{} {}", signature_.empty() ? "" : ", ", textOf(type_, shape), name);
  }

  void constant(const std::string& name, const Shape& shape) {
    const Tensor numbers = smallNumbers(shape);
    const Shape values(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.size());
    constants_ += std::format("{0}0 = Constant<value = int64[{1}] {{{2}}}>()\n{0} = CastLike({0}0, x)\n",
                              name, listOf(shape), listOf(values));
  }

  /// Ends the graph with one of several epilogues, and stores the result with the axis `minor` innermost.
  Case finish(const std::string& operation, const Shape& shape, int64_t minor) {
    std::string body = "sum = " + operation + "\n";
    std::string outputs = "y";
    const int64_t epilogue = between(0, 3);
    if (epilogue == 0) {
      body += "z = Identity(sum)\n";
    } else {
      input("residual", shape, oneIn(4) ? between(0, std::ssize(shape) - 1) : minor);
      body += epilogue == 1 ? "z = Add(sum, residual)\n" : "t = Add(sum, residual)\nz = Max(t, residual)\n";
      if (epilogue == 3) outputs += ", t";
    }
    body += std::format("y = Transpose<perm = [{}]>(z)\n", listOf(orderWith(minor, shape)));
    const std::string head = std::format("g ({}) => ({}) {{\n", signature_, outputs);
    std::string name = head + body;
    for (const auto& [input, tensor] : inputs_)
      name += input + " has strides " + listOf(tensor.strides()) + "\n";
    Case result = referenceCase(name, parse(head + constants_ + body + "}"), inputs_);
    result.tolerance = Tolerance{};
    return result;
  }

 private:
  static Shape orderWith(int64_t minor, const Shape& shape) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + minor, order.begin() + minor + 1, order.end());
    return order;
  }

  /// Small enough for a sum of hundreds of products to be exact in bfloat16.
  Tensor smallNumbers(const Shape& shape) {
    const double limit = sizeOf(type_) == 2 ? 1.5 : 3.9;
    return randomTensor(DataType::I64, shape, random_(), -limit, limit);
  }

  std::mt19937 random_;
  DataType type_ = DataType::F32;
  NamedTensors inputs_;
  std::string signature_;
  std::string constants_;
};

struct Conv {
  bool transposed = false;
  int64_t batch = 1;
  int64_t groups = 1;
  /// Of one group.
  int64_t channels = 1;
  int64_t filters = 1;
  Shape extents;
  Shape taps;
  Shape strides;
  Shape dilations;
  /// All the low ones, then the high ones.
  Shape pads;
  bool constantWeights = true;
};

int64_t outputExtent(const Conv& conv, size_t axis) {
  const int64_t reach = (conv.taps[axis] - 1) * conv.dilations[axis] + 1;
  const int64_t padding = conv.pads[axis] + conv.pads[axis + conv.extents.size()];
  return conv.transposed ? (conv.extents[axis] - 1) * conv.strides[axis] + reach - padding
                         : floorDiv(conv.extents[axis] + padding - reach, conv.strides[axis]) + 1;
}

Case convCase(Generator& generator, const Conv& conv) {
  Shape input{conv.batch, conv.groups * conv.channels};
  Shape output{conv.batch, conv.groups * conv.filters};
  Shape filter = conv.transposed ? Shape{input[1], conv.filters} : Shape{output[1], conv.channels};
  for (size_t axis = 0; axis < conv.extents.size(); ++axis) {
    input.push_back(conv.extents[axis]);
    output.push_back(outputExtent(conv, axis));
    filter.push_back(conv.taps[axis]);
  }
  const int64_t last = std::ssize(input) - 1;
  generator.input("x", input, generator.pick({1, 1, 1, last, last, last - 1}));
  if (conv.constantWeights)
    generator.constant("w", filter);
  else
    generator.input("w", filter, generator.between(0, last));
  return generator.finish(std::format("{}<group = {}, strides = [{}], dilations = [{}], pads = [{}]>(x, w)",
                                      conv.transposed ? "ConvTranspose" : "Conv", conv.groups,
                                      listOf(conv.strides), listOf(conv.dilations), listOf(conv.pads)),
                          output, generator.pick({1, 1, last}));
}

/// Gives the conv a random geometry.
Case randomConv(Generator& generator, Conv conv) {
  const int64_t rank = generator.pick({1, 2, 2, 2, 2, 3});
  conv.batch = generator.pick({1, 1, 2, 3});
  conv.constantWeights = !generator.oneIn(5);
  conv.pads.resize(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    conv.extents.push_back(axis == rank - 1 ? generator.pick({1, 5, 7, 13, 16, 37, 70})
                                            : generator.between(1, 9));
    conv.taps.push_back(rank == 3 ? generator.between(1, 3) : generator.pick({1, 1, 2, 3, 3, 4, 5, 7}));
    conv.strides.push_back(generator.pick({1, 1, 1, 2, 2, 3}));
    conv.dilations.push_back(generator.pick({1, 1, 1, 1, 2, 5}));
    if (!generator.oneIn(4)) {
      for (const int64_t side : {axis, axis + rank}) conv.pads[side] = generator.between(0, conv.taps.back());
    }
    while (outputExtent(conv, axis) < 1) ++conv.extents.back();
  }
  return convCase(generator, conv);
}

Conv squareConv(int64_t channels, int64_t filters, Shape extents, int64_t taps, int64_t stride) {
  return {.channels = channels,
          .filters = filters,
          .extents = std::move(extents),
          .taps = {taps, taps},
          .strides = {stride, stride},
          .dilations = {1, 1},
          .pads = Shape(4, taps / 2)};
}

Case randomMatmul(Generator& generator) {
  Shape batch(generator.between(0, 2));
  for (int64_t& extent : batch) extent = generator.between(1, 3);
  const int64_t rows = generator.pick({1, 2, 7, 13, 50, 97});
  const int64_t depth = generator.pick({1, 3, 16, 35, 130});
  const int64_t columns = generator.pick({1, 2, 5, 16, 50, 77, 200});
  const auto shapeOf = [&](int64_t height, int64_t width, bool broadcasts) {
    Shape shape = batch;
    for (int64_t& extent : shape) extent = broadcasts && generator.oneIn(2) ? 1 : extent;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  const int64_t last = std::ssize(batch) + 1;
  const auto minor = [&] { return generator.pick({last, last, last - 1, 0}); };
  const bool broadcastsLeft = generator.oneIn(4);
  generator.input("x", shapeOf(rows, depth, broadcastsLeft), minor());
  const Shape right = shapeOf(depth, columns, !broadcastsLeft);
  if (generator.oneIn(2))
    generator.constant("w", right);
  else
    generator.input("w", right, minor());
  return generator.finish("MatMul(x, w)", shapeOf(rows, columns, false), minor());
}

CompileOptions optionsFor(const std::string& arch, bool winograd = false) {
  CompileOptions options{.arch = arch, .cache = false};
  if (!winograd) options.disabledPasses = {"winograd"};
  return options;
}

void check(const Case& testCase, const CompileOptions& options) {
  const std::string difference = runCase(testCase, options);
  CAPTURE(options.arch, testCase.name, difference);
  CHECK(difference.empty());
}

void checkEverywhere(const Case& testCase, bool winograd = false) {
  for (const std::string& arch : runnableArchitectures()) {
    check(testCase, optionsFor(arch, winograd));
  }
}

/// The architectures take turns.
void checkSeeds(unsigned count, const std::function<Case(Generator&)>& make) {
  const std::vector<std::string> names = runnableArchitectures();
  for (unsigned seed = 0; seed < count; ++seed) {
    Generator generator(seed);
    const Case testCase = make(generator);
    const std::string& arch = names[seed % names.size()];
    CAPTURE(seed);
    check(testCase, optionsFor(arch));
  }
}

}  // namespace

TEST_CASE("dense and grouped convs of any geometry equal the reference", "[contraction]") {
  checkSeeds(60, [](Generator& generator) {
    return randomConv(generator, {.groups = generator.pick({1, 1, 1, 2, 3}),
                                  .channels = generator.pick({1, 3, 4, 11, 16, 21}),
                                  .filters = generator.pick({1, 2, 5, 8, 24, 33, 72})});
  });
}

TEST_CASE("depthwise convs of any geometry equal the reference", "[contraction]") {
  checkSeeds(45, [](Generator& generator) {
    return randomConv(
        generator, {.groups = generator.pick({3, 8, 12, 16, 40}), .filters = generator.pick({1, 1, 1, 2})});
  });
}

TEST_CASE("convs with groups narrower than a vector equal the reference", "[contraction]") {
  checkSeeds(24, [](Generator& generator) {
    const int64_t filters = generator.pick({2, 4, 8});
    return randomConv(generator, {.groups = generator.pick({8, 16}),
                                  .channels = generator.oneIn(2) ? filters : generator.between(1, filters),
                                  .filters = filters});
  });
}

TEST_CASE("transposed convs of any geometry equal the reference", "[contraction]") {
  checkSeeds(24, [](Generator& generator) {
    const int64_t groups = generator.pick({1, 1, 2, 16});
    return randomConv(generator, {.transposed = true,
                                  .groups = groups,
                                  .channels = groups > 2 ? 1 : generator.pick({3, 17}),
                                  .filters = groups > 2 ? 1 : generator.pick({2, 5, 20})});
  });
}

TEST_CASE("a transposed conv whose stride divides its taps equals the reference", "[contraction]") {
  checkSeeds(9, [](Generator& generator) {
    const int64_t stride = generator.between(2, 4);
    Conv conv = squareConv(6, generator.pick({1, 5, 18}), {5, 11}, stride * generator.between(1, 2), stride);
    conv.transposed = true;
    conv.groups = generator.between(1, 2);
    for (int64_t& pad : conv.pads) pad = generator.between(0, stride + 1);
    return convCase(generator, conv);
  });
}

TEST_CASE("a transposed conv of few filters copies a channels-last input into planes", "[contraction]") {
  const Model model = parse(std::format(
      R"(g (float[2,4,7,19,6] x) => (y) <{}> {{
           planes = Transpose<perm = [0,4,1,2,3]>(x)
           y = ConvTranspose<strides = [2,2,2], pads = [1,1,1,1,1,1], output_padding = [1,0,1]>(planes, w) }})",
      gpu::testing::initializer("float", {6, 1, 3, 3, 3}, "w")));
  CHECK(compile(model).prepareShapes().kernels.back().schedule.find("from planes") != std::string::npos);
  const NamedTensors inputs = randomInputs(model);
  checkEverywhere(referenceCase("fixed", model, inputs));
  CHECK(runCase(withSymbolicExtents(referenceCase("any shape", model, inputs)), {}).empty());
}

TEST_CASE("matmuls of any shape and layout equal the reference", "[contraction]") {
  checkSeeds(60, randomMatmul);
}

TEST_CASE("contractions of other types equal the reference", "[contraction]") {
  using enum DataType;
  for (const DataType type : {F16, BF16, F64, I32, I64}) {
    checkSeeds(6, [&](Generator& generator) {
      generator.setType(type);
      if (!isFloat(type) || generator.oneIn(3)) return randomMatmul(generator);
      return randomConv(generator,
                        generator.oneIn(2) ? Conv{.groups = 20} : Conv{.channels = 5, .filters = 19});
    });
  }
}

TEST_CASE("weights that outgrow the cache, and rows that take several tasks", "[contraction]") {
  Generator heavy(1);
  checkEverywhere(convCase(heavy, squareConv(100, 170, {9, 11}, 3, 2)));
  Generator wide(2);
  checkEverywhere(convCase(wide, squareConv(24, 19, {6, 1301}, 3, 1)));
  Generator depthwise(3);
  Conv conv = squareConv(1, 1, {4, 1301}, 5, 1);
  conv.groups = 24;
  checkEverywhere(convCase(depthwise, conv));
}

TEST_CASE("a dilation that leaves most taps in the padding", "[contraction]") {
  for (const int64_t groups : {1, 16}) {
    Generator generator(groups);
    Conv conv = squareConv(32 / groups, 32 / groups, {21, 75}, 3, 1);
    conv.groups = groups;
    conv.dilations = {12, 36};
    conv.pads = {12, 36, 12, 36};
    checkEverywhere(convCase(generator, conv));
  }
}

TEST_CASE("every candidate for a conv or matmul is right", "[contraction][candidates]") {
  const std::vector<std::function<Case(Generator&)>> kinds{
      randomMatmul,
      [](Generator& generator) {
        return randomConv(generator, {.groups = generator.pick({1, 2}), .channels = 11, .filters = 72});
      },
      [](Generator& generator) {
        return randomConv(generator, {.groups = 16, .filters = generator.pick({1, 2})});
      },
      [](Generator& generator) {
        return convCase(generator, squareConv(generator.pick({1, 3, 20}), 40, {9, 14}, 3, 1));
      },
      [](Generator& generator) {
        Conv conv = squareConv(6, generator.pick({5, 18}), {5, 11}, 4, 2);
        conv.transposed = true;
        return convCase(generator, conv);
      }};
  const std::vector<std::string> architectures = runnableArchitectures();
  std::string tried;
  for (unsigned seed = 0; seed < 4 * kinds.size(); ++seed) {
    Generator generator(seed);
    const Case testCase = kinds[seed % kinds.size()](generator);
    CAPTURE(seed, testCase.name);
    for (const std::string& text :
         verifyOtherCandidates(testCase.model, {.arch = architectures[seed % architectures.size()]},
                               {.inputs = testCase.inputs}))
      tried += text + "\n";
  }
  for (const char* kind : {"F(2x2", "F(4x4", "depthwise", "lanes over pixels", "lanes over filters",
                           "a panel to a task", "a conv for each phase", "phases as filters"}) {
    CAPTURE(kind);
    CHECK(tried.find(kind) != std::string::npos);
  }
}

TEST_CASE("Winograd is close to the reference, and can be disabled", "[contraction]") {
  unsigned seed = 0;
  for (Conv conv : {squareConv(37, 50, {22, 27}, 3, 1), squareConv(64, 48, {16, 24}, 3, 1),
                    squareConv(130, 150, {6, 10}, 3, 1), squareConv(100, 90, {30, 33}, 3, 1)}) {
    Generator generator(++seed);
    conv.batch = 1 + seed % 2;
    if (seed == 1) conv.pads = {0, 2, 3, 0};
    Case testCase = convCase(generator, conv);
    CAPTURE(testCase.name);
    check(testCase, optionsFor(""));
    // F(2x2, 3x3) is exact on whole numbers; F(4x4, 3x3) shows by its rounding that it was chosen.
    if (conv.extents.front() > 10) CHECK_FALSE(runCase(testCase, optionsFor("", true)).empty());
    testCase.tolerance = Tolerance{.absolute = 2e-3};
    checkEverywhere(testCase, true);
  }
}

}  // namespace warpweld::test
