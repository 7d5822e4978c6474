#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>

#include <warpweld/warpweld.hpp>

#include "runtime/program/variant_cache.hpp"
#include "test/runtime/program/allocation_count.hpp"

namespace warpweld {
namespace {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;

Model sumAndProduct() {
  return Model::fromText(
      R"(g (float[rows,3] a, float[rows,3] b) => (float[rows,3] sum, float[rows,3] product) {
    sum = Add(a, b)
    product = Mul(a, b) })");
}

Model negation() { return Model::fromText("g (float[n] x) => (float[n] y) { y = Neg(x) }"); }

Tensor counting(const Shape& shape, float first = 0) {
  Tensor tensor = Tensor::allocate(DataType::F32, shape);
  std::iota(tensor.mutableData<float>(), tensor.mutableData<float>() + tensor.size(), first);
  return tensor;
}

Floats valuesOf(const Tensor& tensor) {
  const Tensor dense = tensor.dense();
  return {dense.data<float>(), dense.data<float>() + dense.size()};
}

/// Options that count the compilations.
CompileOptions counted(std::atomic<int>& compilations, Target target = Target::Reference) {
  return {.target = target, .onProgress = [&](const Progress& progress) {
            compilations += progress.stage == "importing" ? 1 : 0;
          }};
}

TEST_CASE("inputs go by name, and outputs by name or position", "[api]") {
  const Program program = compile(sumAndProduct(), {.target = GENERATE(Target::Reference, Target::Cpu)});
  const NamedTensors outputs = program.run({{"b", counting({1, 3}, 10)}, {"a", counting({1, 3})}});
  CHECK(valuesOf(outputs[0]) == Floats{10, 12, 14});
  CHECK(valuesOf(outputs["product"]) == Floats{0, 11, 24});
  CHECK_THROWS_WITH(outputs["quotient"], ContainsSubstring("\"quotient\""));
}

TEST_CASE("a wrong input is named, with what to do about it", "[api]") {
  const Program program = compile(Model::fromText("g (float[batch,3,4,5] image) => (y) { y = Neg(image) }"));
  const Tensor good = counting({1, 3, 4, 5});
  CHECK_THROWS_WITH(program.run({{"image", counting({1, 4, 5, 3})}}),
                    "input \"image\" is float32[1,4,5,3], but the model takes float32[batch,3,4,5]\n"
                    "  it looks channels-last: transpose it to NCHW");
  CHECK_THROWS_WITH(program.run({{"image", counting({3, 4, 5})}}), ContainsSubstring("lacks the batch axis"));
  CHECK_THROWS_WITH(program.run({}), ContainsSubstring("input \"image\" is missing"));
  CHECK_THROWS_WITH(program.run({{"img", good}}),
                    ContainsSubstring("no input \"img\"; its inputs: \"image\""));
  CHECK_THROWS_WITH(program.run({{"image", good}, {"image", good}}), ContainsSubstring("given twice"));
  CHECK_THROWS_WITH(program.run({{"image", Tensor()}}), ContainsSubstring("undefined"));
  program.run({{"image", good}});
  CHECK_THROWS_WITH(program.run({{"image", Tensor::allocate(DataType::I32, good.shape())}}),
                    ContainsSubstring("convert it from int32 to float32"));
}

TEST_CASE("shapes in the options are checked against the model", "[api]") {
  const Model model = sumAndProduct();
  CHECK_THROWS_WITH(compile(model, {.dims = {{"row", 2}}}),
                    ContainsSubstring("symbolic dimensions: \"rows\""));
  CHECK_THROWS_WITH(compile(model, {.shapes = {{"a", {2, 4}}}}), ContainsSubstring("takes float32[rows,3]"));
  CHECK_THROWS_WITH(compile(model).prepareShapes(), ContainsSubstring("leaves its shape open"));
  CHECK_THAT(importedIr(model, {.shapes = {{"a", {7, 3}}}}), ContainsSubstring("7x3xf32"));
}

TEST_CASE("a model is compiled once, whatever its strides, and once more for no elements", "[api]") {
  std::atomic<int> compilations = 0;
  const Program program = compile(negation(), counted(compilations, Target::Cpu));
  const Tensor x = counting({6});
  for (int round = 0; round < 2; ++round) {
    CHECK(valuesOf(program.run({{"x", x.strided({3}, {1})}})[0]) == Floats{0, -1, -2});
    CHECK(valuesOf(program.run({{"x", x.strided({3}, {-2}, 5)}})[0]) == Floats{-5, -3, -1});
    CHECK(valuesOf(program.run({{"x", x.strided({3}, {0}, 4)}})[0]) == Floats{-4, -4, -4});
    CHECK(valuesOf(program.run({{"x", x.strided({1}, {round + 7}, 2)}})[0]) == Floats{-2});
    CHECK(program.run({{"x", x.strided({0}, {1})}})[0].shape() == Shape{0});
  }
  CHECK(compilations == 2);
}

TEST_CASE("crops of frames of any width compile once for each order of axes", "[api]") {
  std::atomic<int> compilations = 0;
  const Model model = Model::fromText("g (float[1,3,150,160] x) => (y) { y = Neg(x) }");
  const Program program = compile(model, counted(compilations, Target::Cpu));
  const Tensor frame = counting({3 * 200 * 200});
  const auto isCopied = [&](const Shape& strides, int64_t offset = 0) {
    const NamedTensors inputs{{"x", frame.strided({1, 3, 150, 160}, strides, offset)}};
    Floats negated = valuesOf(inputs[0].dense());
    for (auto& value : negated) value = -value;
    CHECK(valuesOf(program.run(inputs)[0]) == negated);
    return program.profile(inputs, 1).size() == 2;
  };
  for (int64_t width = 161; width < 170; ++width) CHECK(isCopied({0, 200 * width, width, 1}, 5));
  CHECK(isCopied({0, 24'000, 1, 150}));
  CHECK(isCopied({0, 0, -160, 1}, 30'000));
  CHECK(compilations == 1);

  CHECK_FALSE(isCopied({0, 1, 480, 3}));
  for (int64_t width = 161; width < 170; ++width) CHECK(isCopied({0, -1, 4 * width, 4}, 2));
  CHECK(compilations == 2);

  program.prepare({{"x", frame.strided({1, 3, 150, 160}, {0, 40'000, 200, 1})}});
  CHECK_FALSE(isCopied({0, 40'000, 200, 1}));
}

TEST_CASE("older shapes stay on the CPU while their own memory is small", "[api]") {
  constexpr int64_t lengths = VariantCache::capacity + 8;
  // Each of these variants has a constant of its own, of a quarter of the spare memory.
  const Binder inputs({{.name = "x", .hasShape = false}}, "input");
  VariantCache cache(inputs, [](const Signature&, Shapes, const PinnedSizes&) {
    Plan plan{.constants = {Tensor::allocate(DataType::U8, {VariantCache::spareBytes / 4})}};
    return CompiledPlan{.plan = std::make_shared<const Plan>(std::move(plan)), .loadAtOnce = false};
  });
  for (int64_t length = 1; length <= lengths; ++length)
    cache.obtain({{.given = true, .shape = {length}}}, Shapes::MayBeSymbolic, /*keep=*/false);
  CHECK(cache.compiled().size() == VariantCache::capacity + 3);
}

TEST_CASE("an input that decides a shape is compiled for by value", "[api]") {
  std::atomic<int> compilations = 0;
  const Program program = compile(
      Model::fromText("g (float[6] x, int64[2] to) => (y) { y = Reshape(x, to) }"), counted(compilations));
  Shape to{2, 3};
  const NamedTensors inputs{{"x", counting({6})}, {"to", Tensor::view(to.data(), {2})}};
  for (int round = 0; round < 4; ++round) {
    std::swap(to[0], to[1]);
    CHECK(program.run(inputs)[0].shape() == to);
  }
  CHECK(compilations == 2);
}

TEST_CASE("a default holds unless the caller replaces it", "[api]") {
  const Program program =
      compile(Model::fromText("g (float[2] x, float[2] bias = {10, 20}) => (y) { y = Add(x, bias) }"));
  CHECK(valuesOf(program.run({{"x", counting({2})}, {"bias", counting({2}, 5)}})[0]) == Floats{5, 7});
  CHECK(valuesOf(program.run({{"x", counting({2})}})[0]) == Floats{10, 21});
}

TEST_CASE("the cache of shapes is bounded, but keeps those that were prepared", "[api]") {
  std::atomic<int> compilations = 0;
  const Program program = compile(negation(), counted(compilations));
  const auto compilesFor = [&](int64_t length) {
    const int before = compilations;
    program.run({{"x", counting({length})}});
    return compilations > before;
  };
  program.prepareShapes({{"x", {1000}}});
  constexpr auto capacity = static_cast<int64_t>(VariantCache::capacity);
  for (int64_t length = 1; length <= capacity; ++length) REQUIRE(compilesFor(length));
  CHECK_FALSE(compilesFor(1));
  CHECK(compilesFor(capacity + 1));
  CHECK_FALSE(compilesFor(1));
  CHECK_FALSE(compilesFor(1000));
  CHECK(compilesFor(2));
}

TEST_CASE("preparedOnly refuses a shape until it is prepared", "[api]") {
  const Program program =
      compile(negation(), {.target = Target::Reference, .dims = {{"n", 2}}, .preparedOnly = true});
  CHECK(program.run({{"x", counting({2})}})[0].size() == 2);
  CHECK_THROWS_WITH(program.run({{"x", counting({3})}}),
                    ContainsSubstring("not prepared for \"x\" float32[3]"));
  program.prepare({{"x", counting({3})}});
  CHECK(program.run({{"x", counting({3})}})[0].size() == 3);
}

TEST_CASE("preparing one shape does not block runs of another", "[api]") {
  std::promise<void> started;
  std::promise<void> mayFinish;
  std::atomic<int> compilations = 0;
  const auto holdSecond = [&](const Progress& progress) {
    if (progress.stage != "importing" || ++compilations != 2) return;
    started.set_value();
    mayFinish.get_future().wait();
  };
  const Program program =
      compile(negation(), {.target = Target::Reference, .dims = {{"n", 2}}, .onProgress = holdSecond});
  const std::jthread preparer([&] { program.prepareShapes({{"x", {5}}}); });
  started.get_future().wait();
  CHECK(valuesOf(program.run({{"x", counting({2}, 1)}})[0]) == Floats{-1, -2});
  mayFinish.set_value();
}

TEST_CASE("outputs may be the caller's, interleaved or only some", "[api]") {
  const Program program = compile(sumAndProduct());
  const NamedTensors inputs{{"a", counting({1, 3})}, {"b", counting({1, 3}, 10)}};
  Floats both(6);
  program.run(inputs, {{"sum", Tensor::view(both.data(), {1, 3}, {0, 2})},
                       {"product", Tensor::view(both.data() + 5, {1, 3}, {0, -2})}});
  CHECK(both == Floats{10, 24, 12, 11, 14, 0});
  program.run(inputs, {{"product", Tensor::view(both.data(), {1, 3})}});
  CHECK(both == Floats{0, 11, 24, 11, 14, 0});
}

TEST_CASE("an output that cannot be written rightly is refused, and nothing is written", "[api]") {
  const Program program = compile(sumAndProduct());
  const NamedTensors inputs{{"a", counting({1, 3})}, {"b", counting({1, 3}, 10)}};
  const Tensor room = counting({6});
  const Tensor first = room.strided({1, 3}, {});
  CHECK_THROWS_WITH(program.run(inputs, {{"sum", inputs["b"]}}), "output \"sum\" overlaps input \"b\"");
  CHECK_THROWS_WITH(program.run(inputs, {{"sum", first}, {"product", room.strided({1, 3}, {}, 2)}}),
                    ContainsSubstring("overlaps output \"sum\""));
  CHECK_THROWS_WITH(program.run(inputs, {{"sum", room.strided({1, 3}, {0, 0})}}),
                    ContainsSubstring("two elements in one place"));
  CHECK_THROWS_WITH(program.run(inputs, {{"sum", room}}), ContainsSubstring("the model gives float32[1,3]"));
  CHECK_THROWS_WITH(program.run(inputs, {{"sum", Tensor::view(room.data<float>(), {1, 3})}}),
                    ContainsSubstring("read-only"));
  CHECK(valuesOf(room) == Floats{0, 1, 2, 3, 4, 5});
}

TEST_CASE("tensors may lie at any address", "[api]") {
  alignas(8) std::array<std::byte, 32> bytes{};
  const Tensor x = Tensor::view(DataType::F32, static_cast<void*>(bytes.data() + 1), {3});
  const Tensor y = Tensor::view(DataType::F32, static_cast<void*>(bytes.data() + 18), {3});
  x.copyFrom(counting({3}, 1));
  compile(negation(), {.target = GENERATE(Target::Reference, Target::Cpu)}).run({{"x", x}}, {{"y", y}});
  const Tensor result = counting({3});
  result.copyFrom(y);
  CHECK(valuesOf(result) == Floats{-1, -2, -3});
}

// A sanitizer has its own allocator, whose calls are not counted.
#if !__has_feature(address_sanitizer)
TEST_CASE("a steady run into the caller's outputs allocates nothing", "[api]") {
  const NamedTensors inputs{{"a", counting({3, 50'000}).strided({50'000, 3}, {1, 50'000})},
                            {"b", counting({50'000, 3})}};
  const int64_t beforeCompiling = *test::allocationCount();
  const Program program = compile(sumAndProduct(), {}, inputs);
  const NamedTensors outputs = program.run(inputs);
  const int64_t before = *test::allocationCount();
  for (int run = 0; run < 10; ++run) program.run(inputs, outputs);
  const int64_t after = *test::allocationCount();
  CHECK(before > beforeCompiling);
  CHECK(after == before);
}
#endif

TEST_CASE("a large output's memory is reused only after it is dropped, and outlives the program", "[api]") {
  const NamedTensors inputs{{"x", counting({1'000'000}, 1)}};
  Tensor kept;
  {
    const Program program = compile(negation());
    kept = program.run(inputs)[0];
    const void* dropped = program.run(inputs)[0].rawData();
    CHECK(dropped != kept.rawData());
    CHECK(program.run({{"x", counting({1'000'000}, 7)}})[0].rawData() == dropped);
  }
  CHECK(kept.data<float>()[999'999] == -1'000'000);
}

TEST_CASE("eight threads that share a program get what one gets", "[api]") {
  std::atomic<int> compilations = 0;
  const Program program = compile(Model::fromText(R"(g (float[n,64] x) => (y) {
    t = Transpose(x)
    p = MatMul(t, x)
    y = MatMul(x, p) })"),
                                  counted(compilations, Target::Cpu));
  const auto result = [&](int caller) {
    return valuesOf(program.run({{"x", counting({40 + caller % 2, 64}, static_cast<float>(caller))}})[0]);
  };
  std::vector<std::future<std::set<Floats>>> callers;
  for (int caller = 0; caller < 8; ++caller) {
    callers.push_back(std::async(std::launch::async, [&, caller] {
      std::set<Floats> seen;
      for (int run = 0; run < 50; ++run) seen.insert(result(caller));
      return seen;
    }));
  }
  for (int caller = 0; caller < 8; ++caller) {
    const bool same = callers[caller].get() == std::set{result(caller)};
    CHECK(same);
  }
  CHECK(compilations == 1);
}

TEST_CASE("a run that fails names the node, and the next one works", "[api]") {
  const Program program =
      compile(Model::fromText("g (float[3] x, int64[1] at) => (picked) { picked = Gather(x, at) }"));
  int64_t at = 3;
  const NamedTensors inputs{{"x", counting({3}, 5)}, {"at", Tensor::view(&at, {1})}};
  CHECK_THROWS_WITH(program.run(inputs), ContainsSubstring("picked"));
  at = 2;
  CHECK(valuesOf(program.run(inputs)[0]) == Floats{7});
}

TEST_CASE("any value of the graph can be an output", "[api]") {
  const Model model = Model::fromText("g (float[2] x) => (y) { inner = Neg(x) \n y = Abs(inner) }");
  const NamedTensors outputs =
      compile(model, {.extraOutputs = {"inner", "y", "inner"}}).run({{"x", counting({2}, 1)}});
  REQUIRE(outputs.size() == 2);
  CHECK(valuesOf(outputs["inner"]) == Floats{-1, -2});
  CHECK_THROWS_WITH(compile(model, {.extraOutputs = {"outer"}}), ContainsSubstring("outer"));
}

TEST_CASE("a profile times each launch, and names its nodes", "[api]") {
  const std::vector<KernelInfo> kernels =
      compile(negation(), {.dims = {{"n", 1000}}}).profile({{"x", counting({1000})}}, 3);
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].nodes == std::vector<std::string>{"y"});
  CHECK(kernels[0].bytes == 8000);
  CHECK(kernels[0].seconds > 0);
}

TEST_CASE("a profile shows the strided copy when it ran", "[api]") {
  const Program program = compile(negation());
  const NamedTensors inputs{{"x", counting({1000})}};
  const Tensor room = Tensor::allocate(DataType::F32, {2000});
  CHECK(program.profile(inputs, 3, {{"y", room.strided({1000}, {1}, 0)}}).size() == 1);

  const std::vector<KernelInfo> kernels = program.profile(inputs, 3, {{"y", room.strided({1000}, {2}, 0)}});
  REQUIRE(kernels.size() == 2);
  CHECK(kernels[1].name == "strided copy of \"y\"");
  CHECK(kernels[1].bytes == 8000);
  CHECK(kernels[1].seconds > 0);
  CHECK(room.data<float>()[14] == -inputs["x"].data<float>()[7]);
}

}  // namespace
}  // namespace warpweld
