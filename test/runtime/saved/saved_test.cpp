#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <format>
#include <set>

#include "runtime/base/cpu_features.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/fitness.hpp"
#include "runtime/saved/frame.hpp"
#include "test/support/files.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

void checkSame(const NamedTensors& actual, const NamedTensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, tensor] : expected) CHECK(compare(actual[name], tensor, Tolerance{}).empty());
}

std::string initializer(const std::string& name, const Shape& shape) {
  Shape whole;
  for (const double number : numbersOf(randomTensor(DataType::I32, shape, name.size(), -9, 9)))
    whole.push_back(static_cast<int64_t>(number));
  return std::format("{} {} = {{{}}}", textOf(DataType::F32, shape), name, listOf(whole));
}

Model lookup() {
  return Model::fromText(
      R"(<ir_version: 10, opset_import: ["" : 22], producer_name: "p", producer_version: "1.2",
      domain: "org.example", model_version: 7, doc_string: "größe", metadata_props: ["a": "b", "": "empty"]>
    lookup (float[rows,3] x, int64[2] at) => (float[rows,2] y) <float[3] bias = {10, 20, 30}> {
      sum = Add(x, bias)
      [pick] y = Gather<axis = 1>(sum, at) })");
}

NamedTensors lookupInputs(const Tensor& x, double index = 0) {
  return {{"x", x}, {"at", tensorOf(DataType::I64, {2}, {2, index})}};
}

Tensor twoRows() { return tensorOf(DataType::F32, {2, 3}, ramp(6)); }

std::string lookupBytes(const std::string& arch = "x86-64-v2") {
  return compile(lookup(), {.arch = arch, .dims = {{"rows", 2}}}).toBytes();
}

saved::Contents decoded(const std::string& bytes) {
  const Tensor file = Tensor::allocate(DataType::U8, {std::ssize(bytes)});
  bytes.copy(static_cast<char*>(file.mutableRawData()), bytes.size());
  return saved::decode(file);
}

TEST_CASE("a saved program keeps its results, errors and metadata", "[saved]") {
  CompileOptions options =
      GENERATE(CompileOptions{}, CompileOptions{.target = Target::Cuda, .emulate = true});
  options.dims = {{"rows", 2}};
  const TemporaryFolder folder;
  compile(lookup(), options).save(folder.path() / "lookup.ww");
  const Program program = Program::load(folder.path() / "lookup.ww");
  const std::string bytes = readFile(folder.path() / "lookup.ww");
  // Saving over a file leaves those who have it mapped undisturbed.
  compile(parse("g (float[2] x) => (y) { y = Neg(x) }")).save(folder.path() / "lookup.ww");

  CHECK(numbersOf(program.run(lookupInputs(twoRows()))["y"]) == Numbers{32, 10, 35, 13});
  CHECK_THROWS_WITH(program.run(lookupInputs(twoRows(), 3)), ContainsSubstring("pick"));
  CHECK(program.metadata() ==
        Metadata{"p", "1.2", "org.example", 7, "größe", "lookup", "", {{"a", "b"}, {"", "empty"}}});
  CHECK(describe(program.inputs()[0]) == "float32[rows,3]");
  CHECK(program.target() == options.target);
  CHECK(program.isEmulated() == options.emulate);
  CHECK(program.prepareShapes().inputs.at(0).shape == Shape{2, 3});
  CHECK(program.toBytes() == bytes);

  // Other strides are copied, on the host and on a GPU.
  const Tensor transposed = tensorOf(DataType::F32, {3, 2}, {0, 3, 1, 4, 2, 5}).strided({2, 3}, {1, 2});
  CHECK(numbersOf(program.run(lookupInputs(transposed))["y"]) == Numbers{32, 10, 35, 13});
  if (options.emulate) {
    const Tensor onGpu = transposed.onDevice({Device::Kind::Cuda});
    CHECK(numbersOf(program.run(lookupInputs(onGpu))["y"]) == Numbers{32, 10, 35, 13});
  } else {
    CHECK(program.profile(lookupInputs(transposed), 1).back().name == "strided copy of \"x\"");
  }
}

TEST_CASE("a program saved for strides reads them in place, and takes others if they fit", "[saved]") {
  const Tensor backwards = twoRows().strided({2, 3}, {3, -1}, 2);
  const Program program = Program::fromBytes(compile(lookup(), {}, lookupInputs(backwards)).toBytes());
  CHECK(program.profile(lookupInputs(backwards), 1).size() == program.compilations().at(0).kernels.size());
  CHECK(numbersOf(program.run(lookupInputs(backwards))["y"]) == Numbers{30, 12, 33, 15});
  CHECK(numbersOf(program.run(lookupInputs(twoRows()))["y"]) == Numbers{32, 10, 35, 13});

  const Tensor repeated = twoRows().strided({2, 3}, {0, 1});
  const Program narrow = Program::fromBytes(compile(lookup(), {}, lookupInputs(repeated)).toBytes());
  CHECK(numbersOf(narrow.run(lookupInputs(repeated))["y"]) == Numbers{32, 10, 32, 10});
  CHECK_THROWS_WITH(narrow.run(lookupInputs(twoRows())), ContainsSubstring("(strided)"));
}

TEST_CASE("a saved program is tied to the values that decide shapes, and to its defaults", "[saved]") {
  const Model model = parse(R"(g (float[2,3] x, int64[2] to, float[1] scale) => (y) <float[1] scale = {2}> {
    scaled = Mul(x, scale)
    y = Reshape(scaled, to) })");
  const auto inputs = [](const Numbers& to) {
    return NamedTensors{{"x", twoRows()}, {"to", tensorOf(DataType::I64, {2}, to)}};
  };
  const Program compiled = compile(model, {}, inputs({3, 2}));
  compiled.run(inputs({1, 6}));
  const Program program = Program::fromBytes(compiled.toBytes());
  for (const Numbers& to : {Numbers{3, 2}, Numbers{1, 6}})
    checkSame(program.run(inputs(to)), compiled.run(inputs(to)));
  CHECK_THROWS_WITH(program.run(inputs({6, 1})),
                    ContainsSubstring("= 6,1") && ContainsSubstring("= 3,2") && ContainsSubstring("= 1,6"));
  NamedTensors scaled = inputs({3, 2});
  scaled.add("scale", tensorOf(DataType::F32, {1}, {3}));
  CHECK_THROWS_WITH(program.run(scaled), ContainsSubstring("no code for") && ContainsSubstring("\"scale\""));
}

TEST_CASE("shapes and architectures share the weights, and the best one runs", "[saved]") {
  const Model model =
      parse(std::format(R"(g (float[n,200] x, float[n,64,3,3] image) => (y, z) <{}, {}> {{
    y = MatMul(x, w)
    z = Conv<group = 2>(image, filters) }})",
                        initializer("w", {200, 330}), initializer("filters", {140, 32, 1, 1})));
  const std::vector<std::string> archs{"x86-64-v2", "x86-64-v4", "x86-64-v3", "aarch64"};
  std::vector<Program> programs;
  int64_t codeBytes = 0;
  for (const std::string& arch : archs) {
    programs.push_back(compile(model, {.arch = arch}));
    for (const int64_t n : {1, 12}) codeBytes += programs.back().prepareShapes({{"x", {n, 200}}}).codeBytes;
  }
  const std::string bytes = Program::combine(programs).toBytes();
  CHECK(std::ssize(bytes) - codeBytes < (200 * 330 + 140 * 32) * 4 * 5 / 4);

  const saved::Contents contents = decoded(bytes);
  REQUIRE(contents.variants.size() == 8);
  std::string best;
  for (const size_t i : {0, 2, 1}) {
    if (!lackedFeatures(contents.variants[2 * i].plan->cpuFeatures, hostCpuFeatures()).empty()) continue;
    best = archs[i];
    const Program program = Program::fromBytes(bytes, {.arch = archs[i]});
    for (const int64_t n : {1, 12}) {
      const NamedTensors inputs{{"x", randomTensor(DataType::F32, {n, 200}, 1)},
                                {"image", randomTensor(DataType::F32, {n, 64, 3, 3}, 2)}};
      checkSame(program.run(inputs), programs[i].run(inputs));
    }
  }
  const Program program = Program::fromBytes(bytes);
  CHECK(program.prepareShapes({{"x", {12, 200}}}).arch == best);
  CHECK_THROWS_WITH(program.prepareShapes({{"x", {5, 200}}}),
                    ContainsSubstring("float32[1,200]") && ContainsSubstring("float32[12,200]"));
  CHECK(program.toBytes() == bytes);
}

const std::filesystem::path formatFolder = std::filesystem::path(WARPWELD_SOURCE_DIR) / "test/runtime/saved";

void checkEveryKindOfStep(const Program& program, int rows) {
  const Model model = Model::load(formatFolder / "format1.onnxtxt");
  const auto inputs = [&](double row) {
    return NamedTensors{
        {"x", tensorOf(DataType::F32, {rows, 2}, ramp(2 * rows, -3))},
        {"at", tensorOf(DataType::I64, {2, 1}, {row, 0})},
        {"boxes", tensorOf(DataType::F32, {1, 3, 4}, {0, 0, 9, 9, 0, 0, 9, 8, 20, 20, 25, 25})},
        {"scores", tensorOf(DataType::F32, {1, 1, 3}, {2, 3, 1})}};
  };
  const NamedTensors outputs = program.run(inputs(3));
  checkSame(outputs, compile(model, {.target = Target::Reference}).run(inputs(3)));
  CHECK(numbersOf(outputs["kept"]) == Numbers{0, 0, 1, 0, 0, 2});
  CHECK(outputs["found"].shape() == Shape{2, 2 * rows - 1});
  CHECK_THROWS_WITH(program.run(inputs(rows)), ContainsSubstring("index"));
}

TEST_CASE("routines, loops and sizes that depend on the data are saved", "[saved]") {
  CompileOptions options = GENERATE(CompileOptions{}, CompileOptions{.target = Target::Hip, .emulate = true});
  options.dims = {{"n", 4}};
  checkEveryKindOfStep(
      Program::fromBytes(compile(Model::load(formatFolder / "format1.onnxtxt"), options).toBytes()), 4);
}

TEST_CASE("a file of format 1 still runs", "[saved]") {
  const Program program = Program::load(formatFolder / "format1.ww", {.arch = "x86-64-v2"});
  CHECK(program.metadata().properties.at("kept") == "for good");
  checkEveryKindOfStep(program, 4);
  checkEveryKindOfStep(program, 6);
}

Program scalerForRanges() {
  return compile(Model::load(formatFolder / "format2.onnxtxt"),
                 {.dimRanges = {{"height", {2, 40}}, {"width", {1, 70}}}});
}

NamedTensors picture(int64_t height, int64_t width) {
  return {{"x", randomTensor(DataType::F32, {1, 2, height, width}, height * width)}};
}

void checkEverySize(const Program& program) {
  const Program reference =
      compile(Model::load(formatFolder / "format2.onnxtxt"), {.target = Target::Reference});
  for (const int64_t height : {2, 3, 17, 40}) {
    for (const int64_t width : {1, 2, 15, 16, 17, 33, 70}) {
      INFO(height << " x " << width);
      const NamedTensors outputs = program.run(picture(height, width));
      for (const auto& [name, expected] : reference.run(picture(height, width)))
        CHECK(compare(outputs[name], expected).empty());
    }
  }
  CHECK_THROWS_WITH(program.run(picture(41, 5)), ContainsSubstring("height") && ContainsSubstring("2..40"));
  CHECK_THROWS_WITH(program.run(picture(5, 71)), ContainsSubstring("width") && ContainsSubstring("1..70"));
}

TEST_CASE("a program saved for ranges runs every size within them, and names those outside", "[saved]") {
  const Program compiled = scalerForRanges();
  const std::string bytes = compiled.toBytes();
  const Program program = Program::fromBytes(bytes);
  checkEverySize(program);
  checkSame(program.run(picture(9, 21)), compiled.run(picture(9, 21)));
  CHECK(program.toBytes() == bytes);
  CHECK(compiled.toBytes() == bytes);

  const NamedTensors transposed{{"x", picture(6, 6)[0].strided({1, 2, 6, 6}, {0, 36, 1, 6})}};
  checkSame(program.run(transposed), program.run({{"x", transposed[0].dense()}}));
}

TEST_CASE("a file of format 2 still runs", "[saved]") {
  checkEverySize(Program::load(formatFolder / "format2.ww", {.arch = "x86-64-v2"}));
}

TEST_CASE("ranges take a variant for each case that the code tells apart", "[saved]") {
  const Model model = parse(R"(g (float[n] x, float[m] y) => (z) { z = Add(x, y) })");
  const Program program =
      Program::fromBytes(compile(model, {.dimRanges = {{"n", {0, 9}}, {"m", {0, 9}}}}).toBytes());
  const auto sum = [&](int n, int m) {
    return numbersOf(program.run(
        {{"x", tensorOf(DataType::F32, {n}, ramp(n))}, {"y", tensorOf(DataType::F32, {m}, ramp(m, 10))}})[0]);
  };
  CHECK(sum(3, 3) == Numbers{10, 12, 14});
  CHECK(sum(1, 2) == Numbers{10, 11});
  CHECK(sum(2, 1) == Numbers{10, 11});
  CHECK(sum(1, 1) == Numbers{10});
  CHECK(sum(0, 1).empty());
  CHECK_THROWS_AS(sum(2, 3), Error);
}

TEST_CASE("ranges may hold sizes that leave nothing, and sizes that the model refuses", "[saved]") {
  const Model model = parse(R"(g (float[h,w] x) => (y) <int64[4] inward = {0, -1, 0, -2}> {
    cropped = Pad(x, inward)
    y = Neg(cropped) })");
  const Program program =
      Program::fromBytes(compile(model, {.dimRanges = {{"h", {1, 60}}, {"w", {1, 60}}}}).toBytes());
  const auto run = [&](int h, int w) {
    return program.run({{"x", tensorOf(DataType::F32, {h, w}, ramp(h * w))}})[0];
  };
  CHECK(numbersOf(run(2, 4)) == Numbers{-1, -5});
  CHECK(run(60, 60).shape() == Shape{60, 57});
  CHECK(run(47, 3).shape() == Shape{47, 0});
  CHECK_THROWS_AS(run(47, 2), Error);
}

TEST_CASE("ranges that cannot be compiled are refused", "[saved]") {
  const Model model =
      parse(R"(g (float[n,m] x) => (y) { t = Transpose(x)  square = MatMul(x, t)  y = Det(square) })");
  const auto compiled = [&](const CompileOptions& options) { compile(model, options); };
  CHECK_THROWS_WITH(compiled({.dimRanges = {{"n", {1, 9}}}}), ContainsSubstring("leaves its shape open"));
  CHECK_THROWS_WITH(compiled({.dims = {{"m", 2}}, .dimRanges = {{"n", {9, 1}}}}),
                    ContainsSubstring("from 9 to 1"));
  CHECK_THROWS_WITH(compiled({.dims = {{"m", 2}}, .dimRanges = {{"rows", {1, 9}}}}),
                    ContainsSubstring("\"rows\""));
  CHECK_THROWS_WITH(compiled({.dims = {{"m", 2}}, .dimRanges = {{"n", {1, 99}}}}),
                    ContainsSubstring("variants") && ContainsSubstring("Det"));
}

TEST_CASE("what cannot be saved or combined is refused", "[saved]") {
  const Model model = lookup();
  const CompileOptions options{.dims = {{"rows", 2}}};
  const Program program = compile(model, options);
  CHECK_THROWS_WITH(compile(model).toBytes(), ContainsSubstring("prepare it first"));
  CHECK_THROWS_WITH(Program::combine({program, compile(lookup(), options)}), ContainsSubstring("one Model"));
  CHECK_THROWS_WITH(Program::combine({program, compile(model, {.target = Target::Reference})}),
                    ContainsSubstring("one target"));
  CHECK_THROWS_WITH(Program::combine({program, compile(model, {.extraOutputs = {"sum"}})}),
                    ContainsSubstring("extra outputs"));
  CHECK(Program::combine({program, program}).compilations().size() == 1);
}

TEST_CASE("every cut and every changed byte of a file is noticed", "[saved]") {
  const std::string bytes = lookupBytes();
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1 << at % 8;
    for (const std::string& file : {changed, bytes.substr(0, at)}) {
      try {
        Program::fromBytes(file);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  CHECK(refused == 2 * bytes.size());
  CHECK_THROWS_WITH(Program::fromBytes(bytes + "x"), ContainsSubstring("too long"));
  std::string newer = bytes;
  ++newer[saved::magic.size()];
  CHECK_THROWS_WITH(Program::fromBytes(newer), ContainsSubstring("newer") && ContainsSubstring("update"));
}

/// The errors from loading the file with each byte of its index changed, under a right checksum.
std::set<std::string> faultsOfIndex(const std::string& bytes) {
  const saved::Frame frame = saved::readFrame(bytes);
  std::set<std::string> faults;
  for (size_t at = 0; at < frame.index.size(); ++at) {
    for (const int flipped : {0x01, 0x10, 0xff}) {
      std::string index(frame.index);
      index[at] = static_cast<char>(index[at] ^ flipped);
      saved::FrameWriter writer;
      writer.add(frame.data);
      std::string file;
      for (const std::string_view piece : writer.finish(index)) file += piece;
      try {
        Program::fromBytes(file, {.lazy = true}).compilations();
      } catch (const Error& error) {
        faults.insert(error.what());
      }
    }
  }
  return faults;
}

TEST_CASE("an index with wrong ranges is read without harm", "[saved]") {
  // The time grows with the square of the index, so this is less than the model of format 2.
  const Model model = parse(R"(g (float[n] x) => (y) <float[1] twice = {2}, bool yes = {1}> {
    large = Resize<mode = "linear">(x, , twice)
    y = Loop(, yes, large) <body = b (int64 i, bool go, float[?] a) => (bool again, next) {
      next = Concat<axis = 0>(a, a)  top = ReduceMax<keepdims = 0>(a)  again = Cast<to = 9>(top) }> })");
  CHECK(faultsOfIndex(compile(model, {.arch = "x86-64-v2", .dimRanges = {{"n", {50, 70}}}}).toBytes())
            .contains("the program is damaged: its sizes do not fit its plan"));
}

TEST_CASE("an index that is wrong under a right checksum is read without harm", "[saved]") {
  const std::set<std::string> faults = faultsOfIndex(lookupBytes());
  for (const char* fault : {"its index is not well-formed", "a part of it lies outside its data",
                            "it refers to a tensor that it lacks", "a kernel's argument does not exist",
                            "a kernel's argument lies outside its memory", "its code does not fit its inputs",
                            "its code does not fit its outputs", "it has a code that stands for nothing"}) {
    INFO(fault);
    CHECK(faults.contains(std::string("the program is damaged: ") + fault));
  }
}

TEST_CASE("a processor that lacks what the code needs is refused", "[saved]") {
  const std::string foreign = lookupBytes(hostCpuFeatures().front() == "x86-64" ? "aarch64" : "x86-64-v2");
  CHECK_THROWS_WITH(Program::fromBytes(foreign), ContainsSubstring("cannot run here"));
  const Program lazy = Program::fromBytes(foreign, {.lazy = true});
  CHECK_THROWS_WITH(lazy.run(lookupInputs(twoRows())), ContainsSubstring("cannot run here"));

  const saved::Contents v3 = decoded(lookupBytes("x86-64-v3"));
  const saved::Contents v4 = decoded(lookupBytes("x86-64-v4"));
  const saved::Machine machine{.cpuFeatures = v3.variants[0].plan->cpuFeatures};
  CHECK_THAT(saved::fitnessOf(*v4.variants[0].plan, machine).obstacle, ContainsSubstring("lacks avx512f"));
}

TEST_CASE("a GPU gets machine code where that runs, and else PTX", "[saved]") {
  const saved::Contents contents =
      decoded(compile(lookup(), {.target = Target::Cuda, .arch = "sm_80", .dims = {{"rows", 2}}}).toBytes());
  const auto fitness = [&](const std::string& code, const std::string& gpu, int driver = 99000) {
    Plan plan = *contents.variants[0].plan;
    plan.arch = code;
    if (code.starts_with("gfx")) plan.target = Target::Hip;
    return saved::fitnessOf(plan, {.gpu = gpu, .driverVersion = driver});
  };
  const auto way = [&](const std::string& code, const std::string& gpu) {
    const saved::Fitness found = fitness(code, gpu);
    return found.rank == 0 ? found.obstacle : found.needsPtx ? "PTX" : "code";
  };
  CHECK(way("sm_80", "sm_80") == "code");
  CHECK(way("sm_80", "sm_89") == "code");
  CHECK(way("sm_80", "sm_87") == "PTX");
  CHECK(way("sm_80", "sm_120") == "PTX");
  CHECK(way("sm_86", "sm_80") == "the GPU is sm_80");
  CHECK(way("sm_90a", "sm_90") == "code");
  CHECK(way("sm_90a", "sm_100") == "the GPU is sm_100");
  CHECK(way("sm_100f", "sm_103") == "code");
  CHECK(way("sm_100f", "sm_120") == "the GPU is sm_120");
  CHECK(way("gfx942", "gfx942") == "code");
  CHECK(way("gfx90a", "gfx942") == "the GPU is gfx942");
  CHECK(fitness("sm_80", "sm_89").rank > fitness("sm_75", "sm_89").rank);
  CHECK(fitness("sm_90", "sm_120").rank > fitness("sm_80", "sm_120").rank);
  CHECK_THAT(fitness("sm_80", "sm_90", 11080).obstacle, ContainsSubstring("CUDA 11.8"));
  const std::shared_ptr<const Plan> portable = saved::withPtx(*contents.variants[0].plan);
  CHECK_THAT(
      reinterpret_cast<const char*>(portable->modules.at(0).bytes.data()),
      ContainsSubstring(".target sm_80") && ContainsSubstring(".entry " + portable->kernels.at(0).name));
}

}  // namespace
}  // namespace warpweld::test
