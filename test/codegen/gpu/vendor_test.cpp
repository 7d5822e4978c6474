// The real NVRTC and hiprtc, which need no GPU.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>

#include "codegen/gpu/compiler.hpp"
#include "codegen/gpu/extents.hpp"
#include "codegen/gpu/resources.hpp"
#include "codegen/gpu/writer.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/model_compiler.hpp"
#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

CompileOptions real(const std::string& arch, Precision precision = Precision::F32) {
  return {.target = arch.starts_with("sm") ? Target::Cuda : Target::Hip,
          .arch = arch,
          .cache = false,
          .precision = precision};
}

std::string ptxOf(const std::string& text, const std::string& arch = "sm_90",
                  Precision precision = Precision::F32) {
  CompileOptions options = emulated(Target::Cuda, arch);
  options.precision = precision;
  const std::string source = sourcesOf(Model::fromText(text), options).at(0);
  return reinterpret_cast<const char*>(vendorCompiler(architectureFor(options))->compile(source).ptx.data());
}

bool hasWideLoad(const std::string& ptx) {
  return ptx.find("ld.global.nc.v4") != std::string::npos ||
         ptx.find("ld.global.nc.v2.u64") != std::string::npos || ptx.find("cp.async.cg") != std::string::npos;
}

/// Every kind of kernel and every helper, and the arithmetic of every type.
constexpr std::string_view everything =
    R"(g (float[1,16,32,32] x, float[16,16,3,3] w, float[16,1,3,3] d, float[1,9,9,2] at,
    float16[4096] h, bfloat16[64] b, double[5,300] r, int8[5,40] i, uint64[7] u, int64[3] picks, float[64,64] m,
    float[16,2048] deep, float[2048,16] tall, float[2,50021] long, int64[3,1] rows, float16[3] news,
    float[1,20,4] boxes, float[1,2,20] scores)
    => (a, s, z, hh, bb, rr, ii, uu, p, t, spread, product, total, doubles, bytes, halves, scattered, kept)
    <int64[4] sizes = {1,16,64,64}, int64[1] last = {1}, int64[1] k = {3}, float[1] overlap = {0.5}> {
  c = Conv<pads = [1,1,1,1]>(x, w)
  e = Erf(c)
  dw = Conv<group = 16, pads = [1,1,1,1]>(e, d)
  a = Tanh(dw)
  s = GridSample<mode = "cubic", padding_mode = "reflection">(x, at)
  z = Resize<mode = "cubic">(x, , , sizes)
  hh = Sigmoid(h)
  bb = Pow(b, b)
  rr = LogSoftmax(r)
  ii = ReduceMax(i, last)
  uu = Div(u, u)
  p = Gather(u, picks)
  t = Transpose(m)
  spread = ConvTranspose<strides = [2,2]>(x, w)
  product = MatMul(deep, tall)
  total = ReduceSum(long, last)
  doubles, doublesAt = TopK(r, k)
  bytes, bytesAt = TopK<largest = 0>(i, k)
  halves, halvesAt = TopK(h, k)
  scattered = ScatterND<reduction = "add">(h, rows, news)
  kept = NonMaxSuppression(boxes, scores, k, overlap)
})";

TEST_CASE("every kind of GPU kernel compiles for real, with no local memory", "[gpu][toolchain]") {
  const auto [arch, precision] = GENERATE(table<std::string, Precision>({{"sm_75", Precision::F16},
                                                                         {"sm_80", Precision::Tf32},
                                                                         {"sm_90", Precision::F32},
                                                                         {"sm_120", Precision::F16},
                                                                         {"gfx90a", Precision::F32},
                                                                         {"gfx942", Precision::F16},
                                                                         {"gfx1100", Precision::F16}}));
  const Compilation compiled = compile(Model::fromText(everything), real(arch, precision)).prepareShapes();
  CHECK(compiled.arch == arch);
  std::string kinds;
  for (const KernelInfo& kernel : compiled.kernels) {
    if (kernel.name == "read") continue;
    INFO(arch << " " << kernel.name);
    CHECK_THAT(kernel.resources,
               ContainsSubstring("registers, 0 B local") && ContainsSubstring("% occupancy"));
    kinds += std::format("{}: {}; {}\n", kernel.name, kernel.schedule, kernel.resources);
  }
  for (const char* kind : {"vectors of", "separable", "lanes a reduction", "transposed in tiles", "depthwise",
                           "GEMM", "split", "sort_", "merged", "scatter_", "nms_"})
    CHECK_THAT(kinds, ContainsSubstring(kind));
}

TEST_CASE("every kind of GPU kernel compiles for real with symbolic extents", "[gpu][toolchain]") {
  const auto [arch, precision] = GENERATE(table<std::string, Precision>(
      {{"sm_90", Precision::F32}, {"sm_80", Precision::F16}, {"gfx942", Precision::F32}}));
  const Model model = Model::fromText(R"(g (float[batch,16,h,w] x, float[16,16,3,3] f, float[16,1,3,3] d,
      float[batch,h,w,2] at, float16[n] v, float[m,k] l, float[k,n] r, int64[m,1] rows, float16[m] news)
    => (a, s, z, vv, t, spread, product, soft, centred, best, scattered)
    <float[4] scales = {1,1,1.5,1.5}, int64[1] one = {1}> {
    c = Conv<pads = [1,1,1,1]>(x, f)
    a = Conv<group = 16, pads = [1,1,1,1]>(c, d)
    s = GridSample(x, at)
    z = Resize<mode = "cubic">(x, , scales)
    vv = Sigmoid(v)
    t = Transpose(l)
    spread = ConvTranspose<strides = [2,2]>(x, f)
    product = MatMul(l, r)
    soft = Softmax(r)
    mean = GlobalAveragePool(x)
    centred = Sub(x, mean)
    best, bestAt = TopK(r, one)
    scattered = ScatterND<reduction = "add">(v, rows, news) })");
  const CompileOptions options = real(arch, precision);
  const Signature signature = pipeline::signatureFor(
      model, smallInputs(model, {{"batch", 1}, {"h", 8}, {"w", 9}, {"m", 5}, {"k", 6}, {"n", 7}}));
  const Compilation compiled =
      pipeline::ModelCompiler(model, options, {}).compile(signature, Shapes::MayBeSymbolic, {}).describe();
  CHECK(compiled.pinned.empty());
  std::string kinds;
  for (const KernelInfo& kernel : compiled.kernels) {
    INFO(arch << " " << kernel.name);
    CHECK_THAT(kernel.resources,
               ContainsSubstring("registers, 0 B local") && Catch::Matchers::StartsWith("blocks of"));
    kinds += std::format("{}: {}\n", kernel.name, kernel.schedule);
  }
  for (const char* kind : {"a tail", "in a loop", "separable", "lanes a reduction", "transposed in tiles",
                           "depthwise", "GEMM", "merged", "scatter_"})
    CHECK_THAT(kinds, ContainsSubstring(kind));
}

TEST_CASE("PTX for symbolic extents has wide accesses, and divides no integers", "[gpu][toolchain]") {
  const std::string graph = GENERATE("g (float[n,c,h,w] a, float[n,c,h,w] b) => (y) { y = Add(a, b) }",
                                     "g (float[n,c,h,w] a, float[c,1,1] b) => (y) { y = Add(a, b) }",
                                     "g (float[n,c,h] a) => (y) { y = Softmax(a) }",
                                     "g (float[n,c,h] a, float[n,h,w] b) => (y) { y = MatMul(a, b) }");
  CompileOptions options = real("sm_90");
  options.dimRanges = {{"n", {2, 8}}, {"c", {8, 64}}, {"h", {64, 1024}}};
  if (graph.find('w') != std::string::npos) options.dimRanges["w"] = {64, 512};
  // A saved program holds its PTX as text.
  const std::string bytes = compile(Model::fromText(graph), options).toBytes();
  const std::string ptx = bytes.c_str() + bytes.rfind(".target sm_90");
  INFO(graph);
  CHECK(hasWideLoad(ptx));
  CHECK_THAT(ptx, ContainsSubstring("st.global.v4") && !ContainsSubstring("div.s") &&
                      !ContainsSubstring("div.u") && !ContainsSubstring("rem."));
}

TEST_CASE("attention, a deformable conv and the largest tile compile for real, with no local memory",
          "[gpu][toolchain]") {
  const Model model =
      Model::fromText(R"(g (float[1,2,70,64] q, float[1,2,64,90] k, float[1,2,90,64] v, float[1,16,20,20] x,
      float[24,16,3,3] w, float[1,18,20,20] offsets, float16[4096,16384] a, float16[16384,4096] b) => (y, z, product) {
    scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, v)
    z = DeformConv<pads = [1,1,1,1]>(x, w, offsets)
    product = MatMul(a, b) })");
  const std::string arch = GENERATE("sm_80", "gfx942", "gfx1201");
  std::string schedules;
  for (const KernelInfo& kernel : compile(model, real(arch, Precision::F16)).prepareShapes().kernels) {
    INFO(arch << " " << kernel.name << " " << kernel.schedule);
    CHECK_THAT(kernel.resources, ContainsSubstring("registers, 0 B local"));
    schedules += kernel.schedule;
  }
  CHECK_THAT(schedules, ContainsSubstring("attention") && ContainsSubstring("128x128"));
}

TEST_CASE("local memory is seen where a GPU kernel has it", "[gpu][toolchain]") {
  const Architecture arch = architectureFor(real(GENERATE("sm_90", "gfx942")));
  const Resources resources = resourcesIn(vendorCompiler(arch)
                                              ->compile(R"(extern "C" __global__ void k(int* p) {
    int table[1000];
    for (int i = 0; i < 1000; ++i) table[i] = p[i];
    p[threadIdx.x] = table[p[threadIdx.x]]; })")
                                              .bytes,
                                          arch)
                                  .at("k");
  CHECK(resources.localBytes >= 4000);
  CHECK(resources.registers > 4);
}

TEST_CASE("pointwise PTX has wide accesses, and no FMA that was not asked for", "[gpu][toolchain]") {
  const std::string ptx =
      ptxOf("g (float[4096] a, float[4096] b) => (y) { p = Mul(a, b) s = Add(p, a) y = Floor(s) }");
  CHECK(hasWideLoad(ptx));
  CHECK_THAT(ptx, ContainsSubstring("st.global.v4") && ContainsSubstring("mul.rn.f32") &&
                      !ContainsSubstring("fma."));
  CHECK(hasWideLoad(ptxOf("g (float16[4096] a) => (y) { y = Relu(a) }")));
  CHECK(hasWideLoad(ptxOf("g (uint8[4096] a) => (y) { y = Add(a, a) }")));
}

TEST_CASE("GEMM PTX has the matrix instruction of its architecture", "[gpu][toolchain]") {
  const std::string matmul = "g (float[256,128] a, float[128,256] b) => (y) { y = MatMul(a, b) }";
  const std::string plain = ptxOf(matmul);
  CHECK(hasWideLoad(plain));
  CHECK_THAT(plain, ContainsSubstring("ld.shared.v4") && ContainsSubstring("fma.rn.f32") &&
                        !ContainsSubstring("mma."));
  CHECK_THAT(ptxOf(matmul, "sm_75", Precision::F16),
             ContainsSubstring("mma.sync.aligned.m16n8k8.row.col.f32.f16"));
  CHECK_THAT(ptxOf(matmul, "sm_90", Precision::F16),
             ContainsSubstring("mma.sync.aligned.m16n8k16.row.col.f32.f16") && ContainsSubstring("ldmatrix"));
  CHECK_THAT(ptxOf(matmul, "sm_80"), ContainsSubstring("cp.async.wait_group 1"));
  CHECK_THAT(ptxOf(matmul, "sm_75"), !ContainsSubstring("cp.async"));
  CHECK_THAT(ptxOf(matmul, "sm_90", Precision::Tf32),
             ContainsSubstring("mma.sync.aligned.m16n8k8.row.col.f32.tf32"));
  CHECK_THAT(ptxOf("g (float[64,512] x) => (y) { y = Softmax(x) }"), ContainsSubstring("shfl.sync.bfly"));
}

TEST_CASE("GPU source has no includes, names its parameters in order, and is the same every time",
          "[gpu][toolchain]") {
  std::string inputs = "float[8] x0";
  std::string terms = "x0";
  for (int i = 1; i < 12; ++i) {
    inputs += std::format(", float[8] x{}", i);
    terms += std::format(", x{}", i);
  }
  const Model model = Model::fromText(std::format("g ({}) => (y) {{ y = Sum({}) }}", inputs, terms));
  const CompileOptions options = emulated(GENERATE(Target::Cuda, Target::Hip));
  const std::string source = sourcesOf(model, options).at(0);
  CHECK_THAT(source, !ContainsSubstring("#include") &&
                         ContainsSubstring("p0009,\n    const float* __restrict__ p0010,"));
  CHECK(sourcesOf(model, options).at(0) == source);
}

TEST_CASE("GPU indices are 64 bits wide only past 2^31 elements", "[gpu][toolchain]") {
  auto sourceFor = [](int64_t rows) {
    return sourcesOf(Model::fromText(std::format(
                         "g (float[{},65537] a, float[65537] b) => (y) {{ y = Add(a, b) }}", rows)),
                     real("sm_90"))
        .at(0);
  };
  CHECK_THAT(sourceFor(32000), !ContainsSubstring("long long"));
  CHECK_THAT(sourceFor(70000), ContainsSubstring("const long long") && ContainsSubstring("blockIdx.y"));
}

TEST_CASE("a GPU kernel with too many buffers is refused", "[gpu][toolchain]") {
  kernel::Kernel wide;
  wide.name = "wide";
  const Architecture arch = architectureFor(real("sm_90"));
  Writer writer(wide, arch, 32);
  writer.beginPart(1, "");
  for (int i = 0; i < 513; ++i) writer.nameOf(wide.addBuffer(kernel::Buffer::Kind::Operand, Type::F32, 1));
  std::array launches{writer.finish()};
  CHECK_THROWS_WITH(passExtents(wide, launches),
                    ContainsSubstring("has 513 buffers, but a GPU kernel takes at most 512"));
}

TEST_CASE("an unknown GPU architecture is refused by name", "[gpu][toolchain]") {
  const std::string arch = GENERATE("sm_9x", "sm_99", "gfx999", "x86-64-v3", "gfx942 -o /tmp/x");
  CHECK_THROWS_WITH(compile(Model::fromText("g (float[4] x) => (y) { y = Relu(x) }"), real(arch)),
                    ContainsSubstring(arch));
}

}  // namespace
}  // namespace warpweld::gpu::testing
