// The instances of a symbolic plan on a GPU, which share its code, weights, workspaces and graphs.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <thread>

#include "runtime/plan/symbolic_plan.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/fitness.hpp"
#include "test/support/gpu.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using emulator::counters;

/// It has weights, an arena, tables for each shape, and launches that only long rows need.
const Model& model() {
  static const Model parsed = Model::fromText(std::format(
      R"(g (float[1,2,h,w] x) => (y, best) <{}, float[4] scales = {{1,1,1.5,1.5}}, int64[1] k = {{1}}> {{
    c = Conv<pads = [1,1,1,1]>(x, f)
    y = Resize<mode = "linear">(c, , scales)
    top, best = TopK(x, k) }})",
      initializer("float", {2, 2, 3, 3}, "f")));
  return parsed;
}

NamedTensors frame(int64_t h, int64_t w) { return smallInputs(model(), {{"h", h}, {"w", w}}); }

/// How `outputs` differ from the reference's, or else nothing.
std::string faultsIn(const NamedTensors& outputs, const NamedTensors& inputs) {
  static const Program reference = compile(model(), {.target = Target::Reference});
  std::string faults;
  for (const auto& [name, tensor] : reference.run(inputs))
    faults += test::compare(outputs[name], tensor, test::Tolerance{1e-5, 1e-5});
  return faults;
}

void checkRun(const Program& program, int64_t h, int64_t w) {
  INFO(h << " by " << w);
  CHECK(faultsIn(program.run(frame(h, w)), frame(h, w)).empty());
}

TEST_CASE("a new shape on a GPU loads nothing, builds no graph, and allocates only if it is larger",
          "[gpu]") {
  const CompileOptions options = GENERATE(from_range(gpusUnderTest()));
  const Program program = compile(model(), options);
  checkRun(program, 5, 7);
  const emulator::Counters first = counters();
  checkRun(program, 20, 300);
  const emulator::Counters largest = counters();
  // More shapes than a program keeps instances for. Some have the sort's merge, and some do not.
  for (int64_t h = 2; h < 12; ++h)
    for (const int64_t w : {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 257, 290}) checkRun(program, h, w);
  if (!options.emulate) return;
  CHECK(largest.deviceBytes > first.deviceBytes);
  CHECK(largest.liveResources == first.liveResources);
  CHECK(counters().loadedModules == first.loadedModules);
  CHECK(counters().instantiatedGraphs == first.instantiatedGraphs);
  CHECK(counters().allocations == largest.allocations);
  CHECK(counters().deviceBytes == largest.deviceBytes);
  CHECK(counters().leakedUpdates == 0);
}

TEST_CASE("a GPU's graph follows a shape that is repeated, whose tables are uploaded once", "[gpu]") {
  const CompileOptions options = GENERATE(from_range(gpusUnderTest()));
  const Program program = compile(model(), options);
  checkRun(program, 3, 3);
  const int64_t graphs = counters().instantiatedGraphs;
  for (const int64_t w : {300, 9, 260}) {
    checkRun(program, 4, w);
    const emulator::Counters before = counters();
    checkRun(program, 4, w);
    if (!options.emulate) continue;
    CHECK(counters().graphLaunches - before.graphLaunches == 1);
    CHECK(counters().uploadedBytes - before.uploadedBytes == 2 * 4 * w * 4);
  }
  CHECK(counters().instantiatedGraphs == graphs);
}

TEST_CASE("runs of different shapes are in flight together on a GPU, and leave nothing behind", "[gpu]") {
  const CompileOptions options = GENERATE(from_range(gpusUnderTest()));
  const int64_t live = counters().liveResources;
  std::vector<NamedTensors> outputs;
  std::vector<PendingRun> pending;
  {
    const Program program = compile(model(), options);
    for (int64_t h = 2; h <= 20; h += 2) {
      outputs.push_back({{"y", Tensor::allocate(DataType::F32, {1, 2, h * 3 / 2, 9})},
                         {"best", Tensor::allocate(DataType::I64, {1, 2, h, 1})}});
      pending.push_back(program.enqueue(frame(h, 6), outputs.back(), nullptr));
    }
    std::vector<NamedTensors> results(6);
    {
      std::vector<std::jthread> threads;
      for (int64_t i = 0; i < std::ssize(results); ++i) {
        threads.emplace_back([&, i] {
          for (int64_t w = 2; w <= 10; ++w) results[i] = program.run(frame(i + 2, w));
        });
      }
    }
    for (int64_t i = 0; i < std::ssize(results); ++i) CHECK(faultsIn(results[i], frame(i + 2, 10)).empty());
  }
  for (int64_t i = 0; i < std::ssize(pending); ++i) {
    pending[i].wait();
    CHECK(faultsIn(outputs[i], frame(2 * i + 2, 6)).empty());
  }
  pending.clear();
  CHECK(counters().liveResources == live);
}

TEST_CASE("a shape that is too large for a GPU's memory does not stop the smaller ones", "[gpu]") {
  const Program program = compile(model(), emulated(Target::Cuda));
  checkRun(program, 4, 4);
  const EmulatorSettings small({.memoryBytes = counters().deviceBytes + 1000});
  CHECK_THROWS_WITH(program.run(frame(40, 40)), ContainsSubstring("out of memory"));
  checkRun(program, 4, 4);
  checkRun(program, 3, 4);
}

TEST_CASE("a saved GPU program serves a range of shapes with one copy of its code", "[gpu][saved]") {
  CompileOptions options = GENERATE(from_range(gpusUnderTest()));
  options.dimRanges = {{"h", {2, 64}}, {"w", {2, 300}}};
  const Program loaded = Program::fromBytes(compile(model(), options).toBytes());
  CHECK(loaded.compilations().size() == 1);
  checkRun(loaded, 2, 2);
  const int64_t modules = counters().loadedModules;
  checkRun(loaded, 64, 17);
  checkRun(loaded, 5, 300);
  CHECK(counters().loadedModules == modules);
  CHECK_THROWS_WITH(loaded.run(frame(65, 2)), ContainsSubstring("outside 2..64"));
}

TEST_CASE("the instances of a saved range share their PTX, and keep their own sizes", "[gpu][saved]") {
  const std::string bytes =
      compile(model(),
              {.target = Target::Cuda, .arch = "sm_80", .dimRanges = {{"h", {2, 64}}, {"w", {2, 64}}}})
          .toBytes();
  const Tensor file = Tensor::allocate(DataType::U8, {std::ssize(bytes)});
  bytes.copy(static_cast<char*>(file.mutableRawData()), bytes.size());
  const saved::Contents contents = saved::decode(file);
  const saved::SavedVariant& variant = contents.variants.at(0);
  CHECK(saved::fitnessOf(*variant.plan, {.gpu = "sm_120", .driverVersion = 99000}).needsPtx);

  const auto portable = [&](int64_t side) {
    Signature signature = variant.signature;
    signature.at(0).shape = {1, 2, side, side};
    return saved::withPtx(*instantiate(*variant.ranges.value().plan, signature));
  };
  const auto small = portable(4);
  const auto large = portable(64);
  CHECK(small->origin == large->origin);
  CHECK(small->kernels.at(0).grid[0] < large->kernels.at(0).grid[0]);
  CHECK_THAT(reinterpret_cast<const char*>(modulesOf(*small).at(0).bytes.data()),
             ContainsSubstring(".target sm_80"));
}

}  // namespace
}  // namespace warpweld::gpu::testing
