// What the importer makes of a graph, and what it says of one that it cannot take.

#include <format>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/importer.hpp"
#include "compiler/onnx/proto.hpp"
#include "test/compiler/onnx/errors.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::test {
namespace {

using Catch::Matchers::ContainsSubstring;

void checkInvalid(std::string_view graph, const std::vector<std::string>& parts) {
  INFO(graph);
  checkFails([&] { importedIr(parse(graph)); }, ErrorKind::InvalidInput, parts);
}

std::vector<std::string> shapeInputs(const Model& model) {
  std::vector<std::string> names;
  for (const ValueInfo& input : model.inputs()) {
    if (input.decidesShape) names.push_back(input.name);
  }
  return names;
}

constexpr std::string_view withFunctions = R"(
  <ir_version: 10, opset_import: ["" : 22, "own" : 1]>
  g (float[2,2] x, int64[1] shape) => (y, z) {
    y = own.Twice<slope = 0.5>(x, shape)
    z = own.Leak(x)
  }
  <domain: "own", opset_import: ["" : 22, "own" : 1]>
  Twice <slope> (x, shape) => (y) {
    a = own.Leak<rate: float = @slope>(x)
    b = own.Leak<rate: float = @slope>(a)
    y = Reshape(b, shape)
  }
  <domain: "own", opset_import: ["" : 22]>
  Leak <rate: float = 0.25> (x, top) => (y) {
    leaked = LeakyRelu<alpha: float = @rate>(x)
    y = Clip(leaked, "", top)
  })";

}  // namespace

TEST_CASE("every unsupported node is listed at once", "[importer]") {
  const Model model = parse(R"(g (float[1,1,2,2] x, float[1,1,1,2] at) => (a, b, c, d, e, f) {
    [first] a = Mystery(x)
    [second] b = com.example.Warp(a)
    [third] c = Cast<to = 14>(x)
    [fourth] d = Relu<slope=1>(x)
    [fifth] e = GridSample<mode="lanczos">(x, at)
    [fine] f = Relu(a) })");
  CHECK(model.unsupported().size() == 4);
  checkFails(
      [&] { importedIr(model); }, ErrorKind::Unsupported,
      {"\"first\" (Mystery)", "\"second\" (com.example.Warp)", "\"third\" (Cast): the element type complex64",
       "\"fourth\" (Relu): it has no attribute \"slope\"", "\"fifth\" (GridSample): mode is \"lanczos\""});
}

TEST_CASE("chance, strings, sequences and unknown opsets are refused by name", "[importer]") {
  auto check = [](std::string_view graph, const std::vector<std::string>& parts, int opset = 22) {
    checkFails([&] { importedIr(parse(graph, opset)); }, ErrorKind::Unsupported, parts);
  };
  check("g (float[2] x) => (y) <float r = {0.5}, bool on = {1}> { y = Dropout(x, r, on) }",
        {"training mode"});
  check("g (string[2] x) => (y) { y = Identity(x) }", {"input \"x\"", "string"});
  check("g (seq(float[2]) x) => (y) { y = Identity(x) }", {"input \"x\"", "sequences"});
  check("g (float[2] x) => (y) { y = Relu(x) }", {"opset 99"}, 99);
  check("g (float[2] x) => (y) { y = Gelu(x) }", {"(Gelu)", "opset 11"}, 11);
}

TEST_CASE("a broken graph is refused with the node and the offending value", "[importer]") {
  checkInvalid("g (float[2] x) => (y) { a = Add(x, y)\n y = Relu(a) }", {"cycle"});
  checkInvalid("g (float[2] x) => (y) { y = Add(x, weight) }",
               {"(Add)", "\"weight\", which nothing defines"});
  checkInvalid("g (float[2] x) => (y) { y = Relu(x)\n y = Abs(x) }", {"\"y\", which is already defined"});
  checkInvalid("g (float[2] x) => (z) { y = Relu(x) }", {"output \"z\""});
  checkInvalid("g (float[2] x) => (y) <float[3] w = {1, 2}> { y = Add(x, w) }",
               {"\"w\"", "float32[3] takes 3 elements"});
  checkInvalid("g (float[2] x, float[3] w) => (y) { [sum] y = Add(x, w) }",
               {"node \"sum\" (Add)", "[2] and [3]"});
  checkInvalid("g (float[2] x, int32[2] w) => (y) { y = Add(x, w) }", {"float32[2] and int32[2]"});
  checkInvalid("g (int32[2] x) => (y) { y = Sqrt(x) }", {"(Sqrt)", "cannot take int32[2]"});
  checkInvalid("g (float[2] x) => (y) { y = Add(x) }", {"input 1 is missing"});
  checkInvalid("g (float[2] x) => (y) { y = Softmax<axis=3>(x) }", {"float32[2] has no axis 3"});
  checkInvalid("g (float[2] x) => (y) { y = Softmax<axis=\"last\">(x) }", {"\"axis\" has the wrong type"});
  checkInvalid("g (float[2,2] x) => (y) <int64[2] s = {3, -1}> { y = Reshape(x, s) }",
               {"float32[2,2]", "[3,-1]"});
  checkInvalid("g (float[1,3,4] x, float[1,2,1] w) => (y) { y = Conv(x, w) }",
               {"float32[1,2,1]", "float32[1,3,4]"});
  checkInvalid("g (float[1,1,4] x, float[1,1,1] w) => (y) { y = Conv<strides=[0]>(x, w) }",
               {"strides is [0]"});
  checkInvalid("g (float[1,1,2] x, float[1,1,3] w) => (y) { y = Conv(x, w) }", {"kernel [3] is larger"});
  checkInvalid(R"(g (float[2] x) => (y) <float[1] s = {-1}> { y = Resize(x, "", s) })", {"scale -1"});
  checkInvalid("g (float[2] x) => (y) { y = Resize(x) }", {"either scales or sizes"});
  checkInvalid("g (float[1] x) => (y) <int64[2] s = {9000000000, 9000000000}> { y = Expand(x, s) }",
               {"9000000000", "limit"});
}

TEST_CASE("the importer's work does not follow a declared extent", "[importer]") {
  CHECK(importedIr(parse(R"(g (float[1,1,100000000000] x) => (y) {
    y = AveragePool<kernel_shape=[3], pads=[1,1]>(x) })"))
            .size() < 10'000);
  checkInvalid("g (float[4000000] x) => (y) { s = SplitToSequence(x)  y = SequenceLength(s) }",
               {"4000000 parts", "limit of 10000"});
  checkInvalid("g (float[2] x, int64[4000000] n) => (y) { s = SplitToSequence(x, n)  y = SequenceLength(s) }",
               {"4000000 parts", "limit of 10000"});
  const Model scan = parse(R"(g (float[4000000,2,1] x) => (y) {
    y = Scan<num_scan_inputs = 1, body = b (float[1] row) => (float[1] out) { out = Neg(row) }>("", x) })",
                           8);
  checkFails([&] { importedIr(scan); }, ErrorKind::InvalidInput, {"float32[4000000,2,1]", "limit of 10000"});
}

TEST_CASE("attributes are checked as strictly where sizes depend on the data", "[importer]") {
  checkInvalid("g (float[4] x) => (y) { n = NonZero(x)  y = Concat(n, n) }", {"Concat", "axis"});
  checkInvalid(R"(g (float[4] x, float[1,1,4,4] image) => (y) {
    n = NonZero(x)  s = Shape(n)  y = Resize<axes = [2, 2]>(image, "", "", s) })",
               {"repeats an axis"});
}

TEST_CASE("nodes out of order are sorted", "[importer]") {
  checkOn({.target = Target::Reference},
          {caseOf("reversed", parse("g (float[1] x) => (y) { y = Neg(a)\n a = Abs(x) }"), {{-2}}, {{-2}})});
}

TEST_CASE("only inputs whose elements decide a shape are marked", "[importer]") {
  const Model model = parse(R"(g (float[n] x, int64[1] half, float[m] like, float[2] fill) => (y, z) {
    whole = Add(half, half)
    y = Resize(x, "", "", whole)
    shape = Shape(like)
    z = Expand(fill, shape) })");
  CHECK(shapeInputs(model) == std::vector<std::string>{"half"});
  CHECK(shapeInputs(Model::fromText(withFunctions)) == std::vector<std::string>{"shape"});
}

TEST_CASE("an initializer that is also an input is a default from IR version 4 on", "[importer]") {
  auto version = [](int number) {
    return Model::fromText(std::format(
        R"(<ir_version: {}, opset_import: ["" : 9]> g (float[1] x, float[1] w = {{2}}) => (y) {{ y = Mul(x, w) }})",
        number));
  };
  CHECK(version(3).inputs().size() == 1);
  const Program program = compile(version(4), {.target = Target::Reference});
  const Tensor three = tensorOf(DataType::F32, {1}, {3});
  CHECK(numbersOf(program.run({{"x", three}})[0]) == Numbers{6});
  CHECK(numbersOf(program.run({{"x", three}, {"w", three}})[0]) == Numbers{9});
}

TEST_CASE("a model's own functions are inlined, also after it is written out again", "[importer]") {
  const Model model = Model::fromText(withFunctions);
  for (const Model& each : {model, Model::fromBytes(importer::serializeModel(model.impl()))}) {
    checkOn({.target = Target::Reference},
            {caseOf("functions", each, {{-8, 1, 2, -4}, {4}}, {{-2, 1, 2, -1}, {-2, 1, 2, -1}})});
  }
  const Model endless = Model::fromText(R"(<ir_version: 10, opset_import: ["" : 22, "own" : 1]>
    g (float[1] x) => (y) { y = own.Again(x) }
    <domain: "own", opset_import: ["own" : 1]> Again (x) => (y) { y = own.Again(x) })");
  checkFails([&] { importedIr(endless); }, ErrorKind::InvalidInput, {"nest more than 64"});
}

TEST_CASE("If takes the branch that the shapes choose", "[importer]") {
  auto branching = [](int length) {
    return parse(std::format(R"(g (float[{}] x) => (y) <int64 one = {{1}}> {{
      size = Size(x)
      single = Equal(size, one)
      y = If(single) <then_branch = a () => (t) {{ t = Neg(x) }}, else_branch = b () => (e) {{ e = Add(x, x) }}> }})",
                             length));
  };
  checkOn({.target = Target::Reference},
          {caseOf("then", branching(1), {{3}}, {{-3}}), caseOf("else", branching(2), {{3, 4}}, {{6, 8}})});
}

TEST_CASE("the IR is in the form that fuses", "[importer]") {
  const std::string ir = importedIr(parse(R"(g (float[4,6] x) => (row, odd, square, same)
      <int64 last = {-1}, int64[3] spaced = {1, 3, 5}, float two = {2}> {
    row = Gather(x, last)
    odd = Gather<axis=1>(x, spaced)
    square = Pow(x, two)
    shape = Shape(x)
    same = Reshape(x, shape) })"));
  CHECK_THAT(ir, ContainsSubstring("ww.slice") && ContainsSubstring("ww.mul %arg0, %arg0") &&
                     !ContainsSubstring("ww.gather") && !ContainsSubstring("ww.pow") &&
                     !ContainsSubstring("ww.reshape %arg0"));
}

TEST_CASE("importing expands no iota, splat or broadcast", "[importer]") {
  // Expanded, any of these would take terabytes.
  const std::string ir =
      importedIr(parse(R"(g () => (y) <int64 zero = {0}, int64 one = {1}, int64 many = {500000000000}> {
    index = Range(zero, many, one)
    shape = Shape(index)
    fives = ConstantOfShape<value = int64[1] {5}>(shape)
    sum = Add(index, fives)
    again = Shape(sum)
    y = Expand(one, again) })"));
  CHECK(ir.size() < 2000);
}

TEST_CASE("weights are borrowed from the model, not copied", "[importer]") {
  Shape weights(100);
  std::iota(weights.begin(), weights.end(), 0);
  const Model model =
      parse(std::format("g () => (y) <float[100] w = {{{}}}> {{ y = Identity(w) }}", listOf(weights)));
  const auto context = ww::createContext();
  const importer::ImportedGraph graph = importer::importModel(model, {}, *context);
  const auto constant = graph.values.at(0).second.getDefiningOp<ww::ConstantOp>();
  CHECK(ww::constantValue(constant).rawData() == model.impl().graph.initializers.at("w").rawData());
}

TEST_CASE("a grid stored as f16 constants gets a warning if the image is large", "[importer]") {
  Shape bits(200);
  std::iota(bits.begin(), bits.end(), 0x3000);
  auto warnings = [&](int width) {
    return warningsOf(parse(std::format(
        R"(g (float16[1,1,2,{}] x, float16[1,1,100,2] flow) => (y) <float16[1,1,100,2] base = {{{}}}> {{
      grid = Add(base, flow)
      [warp] y = GridSample(x, grid) }})",
        width, listOf(bits))));
  };
  CHECK(warnings(256).empty());
  REQUIRE(warnings(1920).size() == 1);
  CHECK_THAT(warnings(1920)[0], ContainsSubstring("\"warp\"") && ContainsSubstring("float16"));
}

}  // namespace warpweld::test
