#include "test/codegen/gpu/candidates.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <set>

#include "codegen/gpu/fields.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Whether one kernel has `first` in its default schedule's text, and each of `others` in a later
/// candidate's.
bool offers(const Candidates& all, const std::string& first, const std::vector<std::string>& others) {
  return std::ranges::any_of(all, [&](const std::vector<kernel::ScheduleSummary>& candidates) {
    auto isOffered = [&](const std::string& text) {
      return std::any_of(candidates.begin() + 1, candidates.end(), [&](const auto& candidate) {
        return candidate.text.find(text) != std::string::npos;
      });
    };
    return candidates.front().text.find(first) != std::string::npos && std::ranges::all_of(others, isOffered);
  });
}

Candidates checkCandidates(const std::string& text, const CompileOptions& options, double tolerance = 0) {
  const Model model = Model::fromText(text);
  Candidates all = checkEveryCandidate(model, options, smallInputs(model), tolerance, tolerance);
  for (const auto& candidates : all) {
    for (const kernel::ScheduleSummary& candidate : candidates) UNSCOPED_INFO(candidate.text);
  }
  return all;
}

TEST_CASE("every candidate of a GPU map, transpose or resize is right", "[gpu]") {
  const Candidates all = checkCandidates(
      R"(g (float[4099] a, float16[8,80] h, float[1,16,9,11] x, float[1,13,21,2] at, float[2,45,70] m,
            float[1,4,20,30] picture, float[1,9,10,16] pixels, float[1,2,12,14] small)
      => (square, twice, sampled, turned, cubic, channels, linear)
      <float k = {0.3}, int64[4] large = {1,4,40,60}, int64[4] wide = {1,20,23,16}, int64[4] more = {1,2,31,37}> {
    square = Mul(a, a)
    twice = Add(h, h)
    grid = Mul(at, k)
    sampled = GridSample(x, grid)
    turned = Transpose<perm = [0,2,1]>(m)
    cubic = Resize<mode = "cubic">(picture, , , large)
    channels = Resize<mode = "cubic">(pixels, , , wide)
    linear = Resize<mode = "linear">(small, , , more) })",
      emulated(Target::Cuda), 1e-5);
  CHECK(offers(all, "vectors of 4; a tail", {"a thread an element", "128 threads", "512 threads"}));
  CHECK(offers(all, "a thread an element", {"vectors of 8"}));
  CHECK(offers(all, "loop of 8", {"loop of 4", "loop of 16"}));
  CHECK((offers(all, "transposed", {"vectors of", "128 threads"}) ||
         offers(all, "transposed", {"a thread an element", "128 threads"})));
  CHECK(offers(all, "separable, 10 rows", {"separable, 8 rows", "separable, 20 rows", "vectors of"}));
  CHECK(offers(all, "a thread an element", {"separable"}));
}

TEST_CASE("every candidate of a GPU reduction is right", "[gpu]") {
  const Candidates all = checkCandidates(
      R"(g (float[7,257] a, float[2,100,37] b, int64[3,50] c, double[300,70] d, float[2,50021] e,
            float[1,70001] u, float[70001,1] v)
      => (along, across, integers, highest, centred, thin) <int64[1] first = {0}, int64[1] second = {1}> {
    along = Softmax(a)
    across = Softmax<axis = 1>(b)
    integers = ReduceSum(c, second)
    highest = ReduceMax(d, first)
    total = ReduceSum(e, second)
    centred = Sub(e, total)
    thin = MatMul(u, v) })",
      emulated(GENERATE(Target::Cuda, Target::Hip)), 1e-5);
  CHECK(offers(all, "8 lanes", {"4 lanes", "16 lanes"}));
  CHECK(offers(all, "32 lanes", {"a thread an element"}));
  CHECK(offers(all, "split 4 ways", {"split 2 ways", "split 8 ways"}));
  std::set<int64_t> partsOfThinProduct;
  for (const auto& candidates : all) {
    for (const kernel::ScheduleSummary& candidate : candidates) partsOfThinProduct.insert(candidate.sumParts);
  }
  CHECK(partsOfThinProduct == std::set<int64_t>{1, 3, 5, 10});
}

TEST_CASE("every candidate of a GPU conv or matmul is right", "[gpu]") {
  const auto [target, precision] = GENERATE(table<Target, Precision>(
      {{Target::Cuda, Precision::F32}, {Target::Cuda, Precision::Tf32}, {Target::Hip, Precision::F16}}));
  CompileOptions options = emulated(target);
  options.precision = precision;
  const Candidates all = checkCandidates(
      std::format(R"(g (float[18,700] a, float[700,12] b, float[2,3,19,17] x, float[1,5,6,12] z)
      => (product, conv, spread) <{}, {}> {{
    product = MatMul(a, b)
    c = Conv<pads = [1,2,0,1], strides = [2,1]>(x, w)
    conv = Relu(c)
    t = Transpose<perm = [0,3,1,2]>(z)
    spread = ConvTranspose<strides = [2,3], pads = [1,0,0,2]>(t, v) }})",
                  initializer("float", {10, 3, 3, 3}, "w"), initializer("float", {12, 5, 3, 4}, "v")),
      options);
  REQUIRE(all.size() == 3);
  for (const auto& candidates : all) {
    // Four tiles, and other splits where the depth is more than one step.
    CHECK(candidates.size() >= (&candidates == &all.front() ? 5 : 4));
    for (const kernel::ScheduleSummary& candidate : candidates) {
      CHECK(candidate.operands == precision);
      const std::string split =
          candidate.sumParts > 1 ? std::format("split {} ways", candidate.sumParts) : "";
      CHECK_THAT(candidate.text, ContainsSubstring("GEMM") && ContainsSubstring(split));
      CHECK((candidate.text.find("split") != std::string::npos) == (candidate.sumParts > 1));
    }
  }
}

TEST_CASE("every candidate of a GPU depthwise conv, sort, scatter or suppression is right", "[gpu]") {
  const Candidates all = checkCandidates(
      std::format(R"(g (float[1,4,19,24] x, float[2,700] keys, float[7,3] data, int64[600,1] rows,
                        float[600,3] updates, float[1,300,4] boxes, float[1,2,300] scores)
      => (depthwise, highest, places, scattered, kept) <{}, int64[1] k = {{40}}, float[1] overlap = {{0.3}}> {{
    depthwise = Conv<group = 4, pads = [1,1,1,1]>(x, w)
    highest, places = TopK(keys, k)
    scattered = ScatterND<reduction = "add">(data, rows, updates)
    kept = NonMaxSuppression(boxes, scores, k, overlap) }})",
                  initializer("float", {4, 1, 3, 3}, "w")),
      emulated(Target::Hip));
  CHECK(offers(all, "depthwise in strips of 2", {"strips of 1", "strips of 4", "512 threads"}));
  for (const std::string last : {"at a time", "looks up its updates", "a block for each class"})
    CHECK(offers(all, last, {"runs of 128; then merged 4", "128 threads"}));
}

TEST_CASE("a GPU schedule names a precision only if it rounds the operands", "[gpu]") {
  const auto [arch, type, rows, asked, rounded] =
      GENERATE(table<std::string, std::string, int, Precision, Precision>({
          {"sm_75", "float", 16, Precision::F16, Precision::F16},
          {"sm_75", "float", 16, Precision::Tf32, Precision::F32},
          {"sm_90", "float", 1, Precision::F16, Precision::F32},
          {"sm_90", "float16", 16, Precision::Tf32, Precision::F32},
          {"gfx1030", "float", 16, Precision::F16, Precision::F32},
          {"gfx1100", "float", 16, Precision::BF16, Precision::BF16},
      }));
  CompileOptions options = emulated(arch.starts_with("sm") ? Target::Cuda : Target::Hip, arch);
  options.precision = asked;
  const Model model = Model::fromText(
      std::format("g ({}[{},16] a, {}[16,16] b) => (y) {{ y = MatMul(a, b) }}", type, rows, type));
  CHECK(defaultsOf(model, options, smallInputs(model)).at(0).operands == rounded);
}

TEST_CASE("a template of GPU source has named fields, and keeps its own braces", "[gpu]") {
  CHECK(fillIn("if ({at} < {count}) { x = {}; {at} }", {{"at", "{count}"}, {"count", 3}}) ==
        "if ({count} < 3) { x = {}; {count} }");
  CHECK_THROWS_WITH(fillIn("{missing}", {}), ContainsSubstring("no field \"missing\""));
}

}  // namespace
}  // namespace warpweld::gpu::testing
