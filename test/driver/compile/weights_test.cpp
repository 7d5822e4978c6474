#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <numeric>

#include <warpweld/warpweld.hpp>

#include "compiler/onnx/proto.hpp"
#include "compiler/onnx/source.hpp"
#include "driver/compile/shared_tables.hpp"
#include "runtime/tensor/mapped_file.hpp"
#include "test/support/files.hpp"

namespace warpweld::test {
namespace {

constexpr int64_t columns = 1501;

/// Each element is its own position.
Tensor counting(const Shape& shape) {
  Tensor tensor = Tensor::allocate(DataType::F32, shape);
  std::iota(tensor.mutableData<float>(), tensor.mutableData<float>() + tensor.size(), 0.0F);
  return tensor;
}

/// 9 MB of weights, as an initializer and as a node's attribute.
std::string largeModel() {
  Model::Impl model = importer::readText(R"(g (float[n,1501] x) => (y, z) <float[1] w = {0}> {
    y = MatMul(x, w)
    c = Constant<value = float[1] {0}>()
    z = Neg(c) })",
                                         std::nullopt);
  model.graph.initializers["w"] = counting({columns, columns});
  for (importer::NodeDef& node : model.graph.nodes)
    if (node.type == "Constant") node.attributes["value"] = counting({5001});
  return importer::serializeModel(model);
}

TEST_CASE("a large model keeps its weights when its file is overwritten", "[weights]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("model.onnx", largeModel());
  const Program program = compile(Model::load(path), {.cache = false});
  folder.write("model.onnx", "gone");

  // The second shape reads pages that the first one released.
  for (const int64_t rows : {1, 20}) {
    std::vector<float> picks(rows * columns);
    for (int64_t row = 0; row < rows; ++row) picks[(row * columns) + 1500 - row] = 1;
    const NamedTensors outputs = program.run({{"x", Tensor::view(picks.data(), {rows, columns})}});
    const auto* y = outputs["y"].data<float>();
    for (int64_t row = 0; row < rows; ++row)
      CHECK(y[(row * columns) + 7] == static_cast<float>(((1500 - row) * columns) + 7));
    CHECK(outputs["z"].data<float>()[5000] == -5000);
  }
}

TEST_CASE("a snapshot keeps its bytes when its file is overwritten and its pages are released", "[weights]") {
  const TemporaryFolder folder;
  const std::string bytes = largeModel();
  for (const SnapshotPlace place : {SnapshotPlace::Memory, SnapshotPlace::Disk}) {
    for (const std::string& content : {bytes, bytes.substr(0, 5000)}) {
      const Tensor snapshot = snapshotOf(folder.write("file", content), place);
      const std::string_view held(static_cast<const char*>(snapshot.rawData()), snapshot.size());
      folder.write("file", "gone");
      CHECK((held == content));
      releasePages(snapshot);
      CHECK((held == content));
    }
  }
}

TEST_CASE("a large model that is cut short is refused", "[weights]") {
  const TemporaryFolder folder;
  const std::string bytes = largeModel();
  CHECK_THROWS_WITH(Model::load(folder.write("cut.onnx", bytes.substr(0, bytes.size() - 10000))),
                    Catch::Matchers::ContainsSubstring("cut.onnx is not an ONNX model, or is cut short"));
}

TEST_CASE("releasing pages leaves ordinary memory alone", "[weights]") {
  const Tensor tensor = counting({1 << 20});
  releasePages(tensor);
  CHECK(tensor.data<float>()[500000] == 500000);
}

TEST_CASE("equal tables share memory, and only those", "[weights]") {
  const Tensor first = pipeline::shareByContent(counting({100000}));
  const Tensor same = pipeline::shareByContent(counting({1000, 100}));
  CHECK(same.rawData() == first.rawData());
  CHECK(same.shape() == Shape{1000, 100});

  const Tensor changed = counting({100000});
  changed.mutableData<float>()[99999] = -1;
  CHECK(pipeline::shareByContent(changed).data<float>()[99999] == -1);
}

}  // namespace
}  // namespace warpweld::test
