// The large kernels of typical networks and sampling models, on 64 threads.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cstring>
#include <format>
#include <future>
#include <random>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/source.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/pipeline.hpp"
#include "runtime/base/division.hpp"
#include "test/support/numeric.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::test {
namespace {

constexpr int cores = 64;

/// Inputs whose names start with `w` are weights.
constexpr auto graphs = std::to_array<std::string_view>({
    // Convolutional networks.
    "stem (float[1,3,224,224] x, float[64,3,7,7] w) => (y) { c = Conv<strides = [2,2], pads = [3,3,3,3]>(x, "
    "w)"
    "  y = MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(c) }",
    "early (float[1,64,56,56] x, float[64,64,3,3] w, float[256,64,1,1] w1) => (y) {"
    "  c = Conv<pads = [1,1,1,1]>(x, w)  y = Conv(c, w1) }",
    "middle (float[1,256,14,14] x, float[256,256,3,3] w, float[1024,256,1,1] w1) => (y) {"
    "  c = Conv<pads = [1,1,1,1]>(x, w)  y = Conv(c, w1) }",
    "late (float[1,512,14,14] x, float[512,512,3,3] w, float[2048,512,1,1] w1) => (y) {"
    "  c = Conv<pads = [1,1,1,1], strides = [2,2]>(x, w)  y = Conv(c, w1) }",
    "separable (float[1,24,56,56] x, float[144,24,1,1] w, float[144,1,3,3] w1, float[24,144,1,1] w2) => (y) {"
    "  a = Conv(x, w)  b = Conv<group = 144, pads = [1,1,1,1]>(a, w1)  y = Conv(b, w2) }",
    "upward (float[1,128,64,64] x, float[128,64,2,2] w) => (y) { y = ConvTranspose<strides = [2,2]>(x, w) }",
    "volume (float[1,16,24,32,32] x, float[16,16,3,3,3] w) => (y) { y = Conv<pads = [1,1,1,1,1,1]>(x, w) }",
    "instance (float[1,64,128,128] x, float[64] w, float[64] w1) => (y) { y = InstanceNormalization(x, w, "
    "w1) }",
    "stylised (float[1,64,128,128] x, float[64,64,1,1] w, float[64] w1, float[64] w2) => (y) {"
    "  c = Conv(x, w)  n = InstanceNormalization(c, w1, w2)  y = Relu(n) }",
    "pooled (float[1,96,112,112] x) => (y) { y = GlobalAveragePool(x) }",
    "total (float[1,3,720,1280] x) => (y) { y = ReduceMax(x) }",
    // Transformers.
    "dense (float[1,197,768] x, float[768,768] w) => (y) { m = MatMul(x, w)  y = Gelu(m) }",
    "token (float[1,1024] x, float[1024,4096] w) => (y) { y = MatMul(x, w) }",
    "attention (float[1,12,256,64] q, float[1,12,64,256] k, float[1,12,256,64] v) => (y) {"
    "  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }",
    "norm (float[8,128,768] x, float[768] w) => (y) { y = LayerNormalization(x, w) }",
    // Sampling.
    "warp (float[1,3,360,640] x, float[1,360,640,2] g) => (y) { y = GridSample(x, g) }",
    "features (float[1,64,96,96] x, float[1,96,96,2] g) => (y) { y = GridSample(x, g) }",
    "patches (float[70,3,64,64] x, float[70,64,64,2] g) => (y) { y = GridSample(x, g) }",
    "registration (float[1,1,72,72,72] x, float[1,72,72,72,3] g) => (y) { y = GridSample(x, g) }",
    "enlarge (float[1,3,270,480] x) => (y) <float[4] s = {1,1,2,2}> { y = Resize<mode = \"cubic\">(x, , s) }",
    "shrink (uint8[1,1080,1920,3] x) => (y) <int64[4] s = {1,224,224,3}> {"
    "  y = Resize<mode = \"linear\", antialias = 1>(x, , , s) }",
    "planes (uint8[1,720,1280,3] x) => (y) { f = Cast<to = 1>(x)  y = Transpose<perm = [0,3,1,2]>(f) }",
    "deformable (float[1,32,64,64] x, float[32,32,3,3] w, float[1,18,64,64] o) => (y) {"
    "  y = DeformConv<pads = [1,1,1,1]>(x, w, o) }",
});

struct Workload {
  Model model;
  NamedTensors inputs;
};

Workload workloadOf(std::string_view graph) {
  const Model parsed = parse(graph);
  Model::Impl model = parsed.impl();
  NamedTensors inputs;
  for (const auto& [name, tensor] : randomInputs(parsed)) {
    if (name[0] != 'w') {
      inputs.add(name, tensor);
      continue;
    }
    model.graph.initializers[name] = tensor;
    std::erase(model.graph.inputs, name);
    std::erase_if(model.inputs, [&](const ValueInfo& input) { return input.name == name; });
  }
  return {Model(std::make_shared<const Model::Impl>(std::move(model))), inputs};
}

std::shared_ptr<const Plan> planOf(const Workload& workload, const CompileOptions& options) {
  const auto context = ww::createContext();
  const importer::ImportedGraph graph = importer::importModel(
      workload.model, pipeline::specializeFor(workload.model, workload.inputs, options), *context);
  pipeline::runPasses(*graph.module, options);
  return pipeline::generateCode(*graph.module, options).plan;
}

/// Whether the step takes one core a few hundred microseconds or more.
bool isLarge(const Step& step) { return step.flops >= 20'000'000 || step.bytes >= 3'000'000; }

/// The share of the threads' time that they work, if all tasks take equally long.
double busyShare(int64_t tasks) {
  return static_cast<double>(tasks) / static_cast<double>(roundUp(tasks, cores));
}

bool haveSameBits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.rawData(), b.rawData(), a.size() * sizeOf(a.type())) == 0;
}

}  // namespace

TEST_CASE("every large kernel has tasks for 64 threads", "[many-cores]") {
  const std::string_view graph = GENERATE(from_range(graphs));
  const std::string arch = GENERATE("x86-64-v4", "neoverse-n1");
  const auto plan = planOf(workloadOf(graph), {.arch = arch, .threads = cores});
  CHECK(std::ranges::any_of(plan->steps, isLarge));
  for (const Step& step : plan->steps) {
    const KernelEntry& kernel = plan->kernels[step.kernel];
    INFO(graph.substr(0, graph.find(' '))
         << " on " << arch << ": " << kernel.name << " has " << kernel.tasks);
    if (isLarge(step)) CHECK(busyShare(kernel.tasks) >= 0.75);
  }
}

TEST_CASE("code for any shape, and 8-bit code, give on 64 threads what they give on one", "[many-cores]") {
  const auto check = [](const Case& drawn) {
    INFO(drawn.name);
    const Tensor expected = compile(drawn.model, {.threads = 1}).run(drawn.inputs)[0];
    CHECK(haveSameBits(compile(drawn.model, {.threads = cores}).run(drawn.inputs)[0], expected));
  };
  for (const std::string_view graph : std::span(graphs).first(7)) {
    const Workload workload = workloadOf(graph);
    check(withSymbolicExtents({std::string(graph), workload.model, workload.inputs}));
  }
  for (unsigned seed = 0; seed < 30; ++seed) check(quantizedContraction(seed));
}

TEST_CASE("convs of random shapes give the same bits on 1 and 64 threads", "[many-cores]") {
  std::mt19937 random(1);
  const auto draw = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int round = 0; round < 40; ++round) {
    const int64_t channels = draw(1, 70);
    const int64_t side = std::array{1, 3, 3, 5}.at(draw(0, 3));
    const int64_t stride = draw(0, 3) == 0 ? 2 : 1;
    const int64_t pad = draw(0, side / 2);
    const bool isChannelsLast = draw(0, 1) == 1;
    Shape input{draw(1, 2), draw(5, 40), draw(5, 40)};
    input.insert(isChannelsLast ? input.end() : input.begin() + 1, channels);
    const Shape filter{draw(1, 100), channels, side, side};
    const std::string graph = std::format(
        "g ({} x, {} w) => (y) {{ p = Transpose<perm = [{}]>(x)  c = Conv<strides = [{}], pads = [{}]>(p, w)"
        "  y = Transpose<perm = [{}]>(c) }}",
        textOf(DataType::F32, input), textOf(DataType::F32, filter), isChannelsLast ? "0,3,1,2" : "0,1,2,3",
        listOf(Shape(2, stride)), listOf(Shape(4, pad)), isChannelsLast ? "0,2,3,1" : "0,1,2,3");
    INFO(graph);
    const auto [model, inputs] = workloadOf(graph);
    CHECK(haveSameBits(compile(model, {.threads = cores}).run(inputs)[0],
                       compile(model, {.threads = 1}).run(inputs)[0]));
  }
}

TEST_CASE("64 threads give the bits that one gives, also in runs that share them", "[many-cores]") {
  const std::string_view graph = GENERATE(from_range(graphs));
  INFO(graph);
  const Workload workload = workloadOf(graph);
  const Tensor expected = compile(workload.model, {.threads = 1}).run(workload.inputs)[0];
  const Program program = compile(workload.model, {.threads = cores, .spin = false});
  const auto holds = [&] { return haveSameBits(program.run(workload.inputs)[0], expected); };
  CHECK(holds());
  std::array others{std::async(std::launch::async, holds), std::async(std::launch::async, holds)};
  for (std::future<bool>& other : others) CHECK(other.get());
}

}  // namespace warpweld::test
