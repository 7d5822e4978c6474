// Sizes that depend on the data.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view constants = R"(
  int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] last = {-1},
  int64[1] end = {9223372036854775807}, int64[1] start = {-9223372036854775807}, int64 i0 = {0}, int64 i1 = {1},
  int64 back = {-1}, int64[2] pairs = {-1, 2}, int64[2] pairsFirst = {2, -1}, int64[4] images = {-1, 1, 2, 2},
  int64[2] twice = {2, 1}, int64[2] side = {3, 5}, float half = {0.5}, float[4,2] w = {1, 2, 3, 4, 5, 6, 7, 8},
  float[2] bias = {1, -1}, float[2,1,1,2] filter = {1, 2, 3, 4}, float[1,4] row = {9, 8, 7, 6},
  int64[4] column = {1, 1, -1, 4}, int64[4] points = {1, -1, 2, 2}, float[1,2,2,1] spread = {1, 2, 3, 4},
  float[4] wider = {1, 1, 2.5, 2})";

/// Each makes `y` from `x`, which has 4 columns and any number of rows. Those after the first `mayBeEmpty`
/// need a row.
constexpr size_t mayBeEmpty = 36;
constexpr auto formulas = std::to_array<std::string_view>({
    "a = Sigmoid(x) b = Mul(a, row) y = Sub(b, x)",
    "a = Transpose(x) y = MatMul(a, x)",
    "a = Transpose(x) y = MatMul(x, a)",
    "y = Gemm(x, w, bias)",
    "y = ReduceSum(x, zero)",
    "y = ReduceProd(x, zero)",
    "a = Greater(x, row) y = ReduceMax(a, zero)",
    "y = ReduceMean(x, one)",
    "y = Softmax<axis = 0>(x)",
    "y = Reshape(x, pairs)",
    "y = Reshape(x, pairsFirst)",
    "a = Transpose(x) y = Flatten<axis = 0>(a)",
    "a = Reshape(x, images) b = Conv(a, filter) y = GlobalAveragePool(b)",
    "y = Concat<axis = 0>(x, row, x)",
    "y = Concat<axis = 1>(x, x)",
    "y = Slice(x, one, three, zero)",
    "y = Slice(x, last, start, zero, last)",
    "y = Slice(x, start, end, zero, two)",
    "y = Slice(x, zero, last, zero)",
    "y = Tile(x, twice)",
    "p = Concat<axis = 0>(twice, side) y = Pad(x, p, half)",
    "n = Shape<end = 1>(x) m = Sub(three, n) p = Concat<axis = 0>(zero, m) y = Pad(x, p, half, zero)",
    "n = Shape<end = 1>(x) p = Concat<axis = 0>(n, one) y = Pad(x, p, half, last)",
    "a = Greater(x, half) b = Cast<to = 7>(a) n = ReduceSum<keepdims = 0>(b) y = Range(i0, n, i1)",
    "s = Shape(x) a = ConstantOfShape(s) y = Expand(row, s)",
    "s = Shape(x) n = Gather(s, i0) y = Range(n, i0, back)",
    "y = CumSum<reverse = 1, exclusive = 1>(x, i0)",
    "n = Shape<end = 1>(x) k = Min(n, two) y, at = TopK<axis = 0>(x, k)",
    "a = Greater(x, half) y = NonZero(a)",
    "a = Greater(x, half) b = NonZero(a) c = Transpose(b) y = GatherND(x, c)",
    "a = Greater(x, half) b = NonZero(a) c = Transpose(b) d = GatherND(x, c) y = ScatterND<reduction = "
    "\"mul\">(x, c, d)",
    "a = Round(x) v, f, y, n = Unique<sorted = 0>(a)",
    "y = EyeLike(x)",
    "y = Trilu(x)",
    "y = Einsum<equation = \"nc,nd->cd\">(x, x)",
    "a = Reshape(x, images) y = SpaceToDepth<blocksize = 2>(a)",
    "y = ReduceMax(x, zero)",
    "y = LayerNormalization<axis = 0>(x, half)",
    "y = Hardmax<axis = 0>(x)",
    "a = Transpose(x) b = Unsqueeze(a, zero) y = MaxPool<kernel_shape = [3], strides = [2], pads = [1, "
    "1]>(b)",
    "a = Reshape(x, column) y = Conv<pads = [1, 1, 1, 1]>(a, filter)",
    "a = Reshape(x, column) y = ConvTranspose<strides = [2, 2]>(a, spread)",
    "a = Reshape(x, column) g = Reshape(x, points) y = GridSample(a, g)",
    "a = Reshape(x, column) y = Resize<mode = \"cubic\">(a, , wider)",
    "p = Concat<axis = 0>(twice, twice) y = Pad<mode = \"edge\">(x, p)",
    "y = Squeeze(x)",
    "a = Unsqueeze(x, one) b = Slice(x, zero, one, zero) c = Unsqueeze(b, last) y = MatMul(a, c)",
    "a = Slice(x, zero, three, zero) b = Transpose(a) n = Shape<end = 1>(a) c = Slice(x, zero, n, zero) "
    "y = MatMul(b, c)",
    "a = ArgMax<axis = 1>(row) y = GatherElements<axis = 1>(x, a)",
    "y = ReduceMean(x, zero)",
    "y = ArgMin(x)",
    "y = Gather(x, back)",
    "a = Slice(x, last, end, zero) y = Add(x, a)",
    "a = Slice(x, zero, one, zero) y = Squeeze(a, zero)",
    "a, y = Split<num_outputs = 2, axis = 1>(x)",
    "a = ArgMax<axis = 0>(x) y = GatherElements(x, a)",
    "a = Round(x) y = Unique<axis = 0>(a)",
    "y = Resize<mode = \"linear\">(x, , , side)",
    "s = Shape(x) t = Mul(s, twice) y = Resize<coordinate_transformation_mode = \"asymmetric\">(x, , , t)",
    "n = Shape<end = 1>(x) a = Reshape(x, images) t = Concat<axis = 0>(n, one, side) y = Resize<mode = "
    "\"cubic\">(a, , , t)",
});

constexpr int64_t rows = 7;

Model withKeptRows(std::string_view formula) {
  return parse(
      std::format("g (float[7,4] all, bool[7] mask) => (y) <{}> {{ x = Compress<axis = 0>(all, mask) {} }}",
                  constants, formula));
}

NamedTensors masked(const Tensor& all, const Numbers& mask) {
  return {{"all", all}, {"mask", tensorOf(DataType::Bool, {rows}, mask)}};
}

/// Expects what the same formula gives when the number of rows is known.
Case keptCase(std::string_view formula, const Numbers& mask) {
  const Tensor all = randomTensor(DataType::F32, {rows, 4}, 1, -2, 2);
  const Numbers numbers = numbersOf(all);
  Numbers kept;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (mask[i / 4] != 0) kept.push_back(numbers[i]);
  }
  const Shape shape = {std::ssize(kept) / 4, 4};
  const Model fixed = parse(std::format("g (float[n,4] x) => (y) <{}> {{ {} }}", constants, formula));
  Case made = referenceCase(std::format("{} of {} rows", formula, shape[0]), fixed,
                            {{"x", tensorOf(DataType::F32, shape, kept)}});
  made.model = withKeptRows(formula);
  made.inputs = masked(all, mask);
  return made;
}

}  // namespace

TEST_CASE("a size from the data gives what a known one of that length does", "[numeric][data-sizes]") {
  std::vector<Case> some;
  std::vector<Case> extremes;
  for (const std::string_view& formula : formulas) {
    some.push_back(keptCase(formula, {0, 1, 1, 0, 1, 0, 1}));
    extremes.push_back(keptCase(formula, Numbers(rows, 1)));
    extremes.push_back(keptCase(formula, {0, 0, 0, 0, 0, 1, 0}));
    if (&formula < &formulas[mayBeEmpty]) extremes.push_back(keptCase(formula, Numbers(rows, 0)));
  }
  checkOnAllTargets(some);
  checkOn({}, extremes);
}

TEST_CASE("counts that change from run to run compile nothing", "[numeric][data-sizes]") {
  const Program program = compile(withKeptRows("y = Relu(x)"), {.preparedOnly = true});
  const Tensor all = tensorOf(DataType::F32, {rows, 4}, ramp(28));
  for (const int count : {3, 0, 7, 1}) {
    Numbers mask(rows);
    std::fill_n(mask.begin(), count, 1);
    CHECK(compare(program.run(masked(all, mask))[0], tensorOf(DataType::F32, {count, 4}, ramp(4 * count)))
              .empty());
  }
  const Tensor two = Tensor::allocate(DataType::F32, {2, 4});
  program.run(masked(all, {0, 1, 0, 0, 0, 0, 1}), {{"y", two}});
  CHECK(numbersOf(two) == Numbers{4, 5, 6, 7, 24, 25, 26, 27});
  CHECK_THROWS_WITH(program.run(masked(all, Numbers(rows, 1)), {{"y", two}}),
                    ContainsSubstring("the model gives float32[7,4]"));
}

TEST_CASE("a count of a list's elements is data, and is not compiled for", "[numeric][data-sizes]") {
  const Model model = parse(R"(g (float[4] x) => (y) <float half = {0.5}, int64[1] zero = {0}> {
    big = Greater(x, half)  ones = Cast<to = 7>(big)  n = ReduceSum(ones)  y = Slice(x, zero, n) })");
  const Program program = compile(model, {.preparedOnly = true});
  CHECK(numbersOf(program.run({{"x", tensorOf(DataType::F32, {4}, {3, 0, 2, 0})}})[0]) == Numbers{3, 0});
}

TEST_CASE("what does not fit a size from the data fails when it runs, and names the node",
          "[numeric][data-sizes]") {
  const NamedTensors inputs = masked(randomTensor(DataType::F32, {rows, 4}, 1), {1, 1, 1, 0, 0, 0, 0});
  for (const CompileOptions& target : allTargets()) {
    const auto run = [&](std::string_view formula) { compile(withKeptRows(formula), target).run(inputs); };
    CHECK_THROWS_WITH(run("y = Gather(x, three)"), ContainsSubstring("node \"y\": an index is out of range"));
    CHECK_THROWS_WITH(run("c = MatMul(all, w) y = Gemm(x, w, c)"), ContainsSubstring("node \"y\""));
    CHECK_THROWS_WITH(run(R"(m = ReduceMax(all) on = Greater(m, half) k = Add(two, three)
        y = If(on) <then_branch = a () => (t) { t, at = TopK<axis = 0>(x, k) },
                    else_branch = b () => (e) { e = Identity(x) }>)"),
                      ContainsSubstring("k is out of range"));
    CHECK_THROWS_WITH(run("y = Add(x, all)"),
                      ContainsSubstring("node \"y\": the shapes of its inputs do not broadcast"));
  }
}

TEST_CASE("a size has no bound but memory", "[numeric][data-sizes]") {
  const Model model = parse(R"(g (float[2,2] a) => (y) <int64[1] all = {-1}> {
    total = ReduceSum(a)  list = Reshape(total, all)  n = Cast<to = 7>(list)  shape = Concat<axis = 0>(n, n)
    ones = ConstantOfShape<value = float[1] {1}>(shape)  y = Mul(ones, list) })");
  for (const CompileOptions& target : allTargets()) {
    const Program program = compile(model, target);
    const auto run = [&](double n) {
      return program.run({{"a", tensorOf(DataType::F32, {2, 2}, {n, 0, 0, 0})}})[0];
    };
    for (const int64_t n : {2, 0, 300, 1})
      CHECK(compare(run(n), tensorOf(DataType::F32, {n, n}, Numbers(n * n, n))).empty());
    for (const double n : {1e6, 4e18})
      CHECK_THROWS_WITH(run(n), ContainsSubstring("node \"ones\"") && ContainsSubstring("elements"));
    CHECK_THROWS_WITH(run(-1), ContainsSubstring("node \"ones\""));
    CHECK(run(3).size() == 9);
  }
}

TEST_CASE("a rank that the data decide takes a variant for each", "[numeric][data-sizes]") {
  const Tensor all = tensorOf(DataType::F32, {rows, 4}, ramp(28));
  const Program compiled = compile(withKeptRows("y = Squeeze(x)"), {.preparedOnly = true});
  for (const Program& program : {compiled, Program::fromBytes(compiled.toBytes())}) {
    for (const int count : {2, 1, 5, 0, 1}) {
      Numbers mask(rows);
      std::fill_n(mask.begin(), count, 1);
      const Shape shape = count == 1 ? Shape{4} : Shape{count, 4};
      CHECK(compare(program.run(masked(all, mask))[0], tensorOf(DataType::F32, shape, ramp(4 * count)))
                .empty());
    }
  }
}

TEST_CASE("the data may give a step, or a list of axes", "[numeric][data-sizes]") {
  checkOnAllTargets(parse(R"(g (float[2,2] x) => (y) <float end = {4}> {
    m = ReduceMax<keepdims = 0>(x)  y = Range(m, end, m) })"),
                    {{0, 1.5, 1, 0}}, {1.5, 3});
  const Model reducing = parse(R"(g (float[2,2] x, int64[1,1] axis) => (y) <int64[1] one = {1}> {
    axes = Reshape(axis, one)  y = ReduceSum(x, axes) })");
  checkOn({}, {caseOf("rows", reducing, {ramp(4), {1}}, {{1, 5}}),
               caseOf("columns", reducing, {ramp(4), {0}}, {{2, 4}})});
}

TEST_CASE("large constants in the arithmetic of sizes may cancel", "[numeric][data-sizes]") {
  for (const int64_t most : {100'000, 200'000, 1'000'000, 2'000'000'000}) {
    checkOnAllTargets(
        parse(std::format(
            R"(g (float[3] x) => (y) <float limit = {{0}}, int64[1] from = {{-{}}}, int64[1] end = {{9223372036854775807}}> {{
      positive = Greater(x, limit)  kept = Compress(x, positive)  y = Slice(kept, from, end) }})",
            most)),
        {{1, 2, -9}}, {1, 2});
  }
}

TEST_CASE("a patch of a size that the data give is pasted into a known frame", "[numeric][data-sizes]") {
  const Model model = parse(R"(g (float[2] patch, int64[1,2] box) => (y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] eight = {8}, int64 first = {0}> {
    b = Gather(box, first)  left = Gather(b, zero)  width = Gather(b, one)
    wide = Resize<mode = "linear">(patch, , , width)
    before = ConstantOfShape(left)  after = ConstantOfShape(eight)
    all = Concat<axis = 0>(before, wide, after)  y = Slice(all, zero, eight) })");
  checkOnAllTargets({caseOf("inside", model, {{4, 8}, {1, 4}}, {{0, 4, 5, 7, 8, 0, 0, 0}}),
                     caseOf("cut off", model, {{4, 8}, {6, 4}}, {{0, 0, 0, 0, 0, 0, 4, 5}})});
}

TEST_CASE("verify checks sorts, loops and outputs whose size the data give", "[numeric][data-sizes]") {
  const Model model = parse(R"(g (float[40,3] x) => (y) <float limit = {0.1}, int64[1] k = {2}> {
    big = Greater(x, limit)  at = NonZero(big)  points = Transpose(at)  found = GatherND(x, points)
    n = Size(found)  best, where = TopK(found, k)
    y = Loop(n, , best) <body = b (int64 i, bool go, float[2] a) => (bool go2, float[2] a2) {
      go2 = Identity(go)  e = Gather(found, i)  t = Tanh(a)  a2 = Add(t, e) }> })");
  for (const CompileOptions& target : allTargets()) CHECK(verify(model, target).passed());
}

}  // namespace warpweld::test
