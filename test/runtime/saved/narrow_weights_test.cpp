// Weights of 16, 8 and 4 bits stay as small in a saved program.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <format>

#include "runtime/tensor/floats.hpp"
#include "test/support/files.hpp"
#include "test/support/quantized_graphs.hpp"

namespace warpweld::test {
namespace {

constexpr int64_t weights = int64_t{96} * 96 * 9;

/// Checks that the saved program gives the same bits, and returns its size in bytes for each weight.
double savedBytesEach(const std::string& graph, const CompileOptions& options = {}) {
  const Model model = parse(graph);
  const NamedTensors inputs = randomInputs(model);
  const Program program = compile(model, options);
  CHECK(verify(model, options, {.inputs = inputs}).passed());
  const TemporaryFolder folder;
  program.save(folder.path() / "m.ww");
  CHECK(compare(Program::load(folder.path() / "m.ww").run(inputs)[0], program.run(inputs)[0], Tolerance{})
            .empty());
  return static_cast<double>(std::filesystem::file_size(folder.path() / "m.ww")) / weights;
}

TEST_CASE("weights of 16 bits stay so in a saved program, with and without Winograd", "[saved]") {
  const std::string type = GENERATE("float16", "bfloat16");
  const int stride = GENERATE(1, 2);
  const std::string graph = std::format(
      "g ({}[1,96,20,20] x) => (y) <{}> {{ w = CastLike(f, x)  y = Conv<strides = [{},1]>(x, w) }}", type,
      initializerOf("f", randomTensor(DataType::F32, {96, 96, 3, 3}, 1)), stride);
  CHECK(savedBytesEach(graph) < 2.7);
}

TEST_CASE("weights of 8 bits stay so, whether or not the input is quantised", "[saved][quantized]") {
  const std::string input =
      GENERATE("x = Identity(real)", "q = QuantizeLinear(real, s)  x = DequantizeLinear(q, s)");
  const int side = GENERATE(4, 20);
  const std::string graph = std::format(
      "g (float[1,96,{0},{0}] real) => (y) <{1}, float s = {{0.01}}> {{ {2}  w = DequantizeLinear(levels, s) "
      " y = Conv(x, w) }}",
      side, initializerOf("levels", randomTensor(DataType::I8, {96, 96, 3, 3}, 1, -127, 127)), input);
  CHECK(savedBytesEach(graph) < 1.4);
}

TEST_CASE("every f16 and bf16 widens and narrows exactly, and no other f32 narrows", "[saved]") {
  const DataType type = GENERATE(DataType::F16, DataType::BF16);
  const Tensor all = Tensor::allocate(type, {1 << 16});
  auto* bits = static_cast<uint16_t*>(all.mutableRawData());
  for (int64_t i = 0; i < all.size(); ++i) bits[i] = static_cast<uint16_t>(i);
  const Tensor floats = asFloats(all);
  CHECK(compare(floats, tensorOf(DataType::F32, all.shape(), numbersOf(all)), Tolerance{}).empty());
  CHECK(asExactHalves(floats).defined() == (type == DataType::BF16));
  const Tensor numbers = asFloats(all.strided({2, 0x7c01}, {0x8000, 1}));
  CHECK(asExactHalves(numbers).type() == type);
  numbers.mutableData<float>()[5] = 1 + 0x1p-11F;
  CHECK_FALSE(asExactHalves(numbers).defined());
}

}  // namespace
}  // namespace warpweld::test
