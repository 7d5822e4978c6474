#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A loop whose number of turns only the data give.
Model counted(std::string_view body) {
  return parse(std::format(
      R"(g (float[2,2] x, float[0,2] none) => (y) <int64 five = {{5}}, int64[1] zero = {{0}}, float[1,2] step = {{1, 10}}> {{
    top = ReduceMax<keepdims = 0>(x)  whole = Cast<to = 7>(top)  both = Min(whole, five) list = Unsqueeze(both, zero) twice = Concat<axis = 0>(list, list) n = Gather(twice, zero)
    y = Loop(n, , none) <body = b (int64 i, bool go, float[?,2] a) => (bool go2, a2) {{ go2 = Identity(go) {} }}> }})",
      body));
}

}  // namespace

TEST_CASE("If runs only the branch that the data choose", "[numeric][control]") {
  // For a positive sum, the other branch's index would be out of range.
  const Model model = parse(R"(g (float[1,3] x) => (y) <float limit = {0}, int64[1] one = {1}> {
    total = ReduceSum(x)  positive = Greater(total, limit)
    y = If(positive) <then_branch = a () => (t) { t = Concat<axis = 0>(x, x) },
                      else_branch = b () => (e) { at = Cast<to = 7>(total)  row = Reshape(at, one)  e = Gather(x, row) }> })");
  const std::vector cases = {caseOf("then", model, {{1, 2, 3}}, {{1, 2, 3, 1, 2, 3}}),
                             caseOf("else", model, {{1, 2, -4}}, {{1, 2, -4}})};
  CHECK(cases[0].expected[0].shape() == Shape{2, 3});
  checkOnAllTargets(cases);
}

TEST_CASE("a Loop goes on while its data say so", "[numeric][control]") {
  const Model model =
      parse(R"(g (float[1,2] x, float[1,2] other) => (y, z) <float limit = {100}, bool yes = {1}> {
    y, z = Loop(, yes, x, other) <body = b (int64 i, bool go, float[1,2] a, float[1,2] c) => (bool go2, a2, c2) {
      a2 = Add(a, c)  c2 = Identity(a)  top = ReduceMax<keepdims = 0>(a2)  go2 = Less(top, limit) }> })");
  checkOnAllTargets({caseOf("Fibonacci", model, {{1, 0}, {1, 0}}, {{144, 0}, {89, 0}})});
  checkOn({}, {caseOf("one turn", model, {{100, 1}, {2, 3}}, {{102, 4}, {100, 1}}),
               caseOf("two turns", model, {{60, 1}, {2, 3}}, {{122, 5}, {62, 4}})});
}

TEST_CASE("a Loop that appends to a value gives a row for each turn", "[numeric][control]") {
  const Model model = counted("f = Cast<to = 1>(i)  row = Mul(step, f)  a2 = Concat<axis = 0>(a, row)");
  checkOnAllTargets({caseOf("three", model, {{0, 3, 1, 2}, {}}, {{0, 0, 1, 10, 2, 20}})});
  checkOn({}, {caseOf("none", model, {{0, -3, 0, 0}, {}}, {{}}),
               caseOf("all", model, {{9, 0, 0, 0}, {}}, {{0, 0, 1, 10, 2, 20, 3, 30, 4, 40}})});
}

TEST_CASE("a carried value may change its extent in any way", "[numeric][control]") {
  const Model prepending = counted("f = Cast<to = 1>(i)  row = Mul(step, f)  a2 = Concat<axis = 0>(row, a)");
  const Model doubling = counted("a2 = Concat<axis = 0>(a, step, a)");
  checkOnAllTargets({caseOf("prepended", prepending, {{0, 3, 1, 2}, {}}, {{2, 20, 1, 10, 0, 0}}),
                     caseOf("no turn", prepending, {{0, 0, 0, 0}, {}}, {{}}),
                     caseOf("doubled", doubling, {{0, 2, 1, 2}, {}}, {{1, 10, 1, 10, 1, 10}})});
}

TEST_CASE("a Loop with no bound gives a row for each turn", "[numeric][control]") {
  const Model model = parse(R"(g (float[1,1] x) => (last, y) <float one = {1}, bool yes = {1}> {
    last, y = Loop(, yes, x) <body = b (int64 i, bool go, float[1,1] a) => (bool go2, a2, row) {
      a2 = Sub(a, one)  row = Identity(a2)  top = ReduceMax<keepdims = 0>(a2)  go2 = Greater(top, one) }> })");
  Numbers countdown = ramp(2999, 1);
  std::ranges::reverse(countdown);
  checkOnAllTargets({caseOf("three", model, {{4}}, {{1}, {3, 2, 1}})});
  checkOn({}, {caseOf("many", model, {{3000}}, {{1}, countdown})});
}

TEST_CASE("a Loop may append pieces of different lengths", "[numeric][control]") {
  const auto collecting = [](int turns) {
    return parse(
        std::format(R"(g (float[1,3] x, float[0] none) => (y) <int64 n = {{{}}}, int64[1] all = {{-1}}> {{
      list = Reshape(x, all)
      y = Loop(n, , none) <body = b (int64 i, bool go, float[?] a) => (bool go2, a2) {{ go2 = Identity(go)
        f = Cast<to = 1>(i)  above = Greater(list, f)  piece = Compress(list, above)
        a2 = Concat<axis = 0>(a, piece) }}> }})",
                    turns));
  };
  const std::vector<Numbers> inputs = {{1, 3, 2}, {}};
  checkOn({}, {caseOf("none", collecting(0), inputs, {{}}),
               caseOf("written out", collecting(2), inputs, {{1, 3, 2, 3, 2}})});
  checkOnAllTargets(collecting(40), inputs, {1, 3, 2, 3, 2, 3});
}

TEST_CASE("a branch that does not fit its shapes fails only if it is taken", "[numeric][control]") {
  const Model model =
      parse(R"(g (float[1,1] x, float[0] none) => (y) <float limit = {0}, int64[1] zero = {0}> {
    positive = Greater(x, limit)
    y = If(positive) <then_branch = a () => (t) { t = Gather(none, zero) },
                      else_branch = b () => (e) { e = Neg(x) }> })");
  checkOn({}, {caseOf("else", model, {{-2}, {}}, {{2}})});
  CHECK_THROWS_WITH(caseOf("then", model, {{2}, {}}, {{}}), ContainsSubstring("out of range"));
}

TEST_CASE("a count of the data may decide whether a short Loop starts", "[numeric][control]") {
  const Model model = parse(R"(g (float[3] x) => (y) <float limit = {0}, int64 two = {2}> {
    positive = Greater(x, limit)  kept = Compress(x, positive)  count = Size(kept)  starts = Greater(count, two)
    turns = Loop(two, starts) <body = b (int64 i, bool go) => (bool go2, float row) { go2 = Identity(go)  row = Cast<to = 1>(i) }>
    y = Neg(turns) })");
  checkOnAllTargets(
      {caseOf("it starts", model, {{1, 2, 3}}, {{0, -1}}), caseOf("it does not", model, {{1, -2, 3}}, {{}})});
}

TEST_CASE("a body that does not fit its shapes fails only if the loop has a turn", "[numeric][control]") {
  const Model model = parse(R"(g (float[1,1] x, float[0] none) => (last, rows) {
    total = ReduceSum<keepdims = 0>(x)  n = Cast<to = 7>(total)
    last, rows = Loop(n, , x) <body = b (int64 i, bool go, float[1,1] a) => (bool go2, a2, float row) {
      go2 = Identity(go)  row = Gather(none, i)  a2 = Add(a, row) }> })");
  checkOn({}, {caseOf("no turn", model, {{-2}, {}}, {{-2}, {}})});
  CHECK_THROWS_WITH(caseOf("two turns", model, {{2}, {}}, {{2}, {}}), ContainsSubstring("out of range"));
}

TEST_CASE("a Scan goes backwards over no rows", "[numeric][control]") {
  const Model model = parse(R"(g (float[1] x) => (total, y) <float zero = {0}> {
    positive = Greater(x, zero)  kept = Compress(x, positive)
    total, y = Scan(zero, kept) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_directions = [1],
        body = b (float a, float e) => (a2, out) { a2 = Add(a, e)  out = Neg(a2) }> })");
  checkOnAllTargets({caseOf("none", model, {{-1}}, {{0}, {}}), caseOf("one", model, {{3}}, {{3}, {-3}})});
}

TEST_CASE("a long Scan is one step of the plan", "[numeric][control]") {
  const Model model = parse(R"(g (float[3] first, float[3,100] x) => (total, y) {
    total, y = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1], scan_input_directions = [1],
        scan_output_directions = [1], body = b (float[3] a, float[3] e) => (a2, out) { a2 = Add(a, e)  out = Identity(a2) }> })");
  Numbers sums = ramp(300);
  for (int i = 298; i >= 0; --i) sums[i] += i % 100 == 99 ? 0 : sums[i + 1];
  checkOnAllTargets({caseOf("backwards", model, {{0, 0, 0}, ramp(300)}, {{4950, 14950, 24950}, sums})});
  CHECK(compile(model).prepareShapes().kernels.size() < 10);
}

TEST_CASE("a long Loop may build a sequence", "[numeric][control]") {
  checkOnAllTargets(parse(R"(g (float[1] x) => (y) <int64 n = {40}> {
    empty = SequenceEmpty()
    list = Loop(n, , empty) <body = b (int64 i, bool go, seq(float) a) => (bool go2, a2) {
      go2 = Identity(go)  f = Cast<to = 1>(i)  e = Add(x, f)  a2 = SequenceInsert(a, e) }>
    y = ConcatFromSequence<axis = 0>(list) })"),
                    {{5}}, ramp(40, 5));
}

}  // namespace warpweld::test
