#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <warpweld/device_memory.hpp>
#include <warpweld/hosting.hpp>

#include "test/support/gpu.hpp"

namespace warpweld::gpu::testing {
namespace {

using emulator::counters;

TEST_CASE("enqueued runs of changing shapes on device memory copy nothing and build one graph", "[gpu]") {
  const CompileOptions options = GENERATE(from_range(gpusUnderTest()));
  const emulator::Counters atStart = counters();
  {
    const DeviceMemory memory(options.target, options.device, options.emulate);
    const Program program = compile(Model::fromText("g (float[n,5] x) => (y) { y = Add(x, x) }"), options);
    for (const int64_t rows : {3, 70, 9}) {
      const Tensor x = smallNumbers(DataType::F32, {rows, 5});
      const Tensor given = memory.upload(x);
      Tensor y;
      const OutputScope scope([&](size_t /*position*/, DataType type, const Shape& shape) {
        return y = memory.allocate(type, shape);
      });
      const emulator::Counters before = counters();
      program.enqueue({{"x", given}}, {}, nullptr).wait();
      CHECK(counters().copiesOnDevice == before.copiesOnDevice);
      CHECK(counters().downloadedBytes == before.downloadedBytes);
      if (rows != 3) CHECK(counters().uploadedBytes == before.uploadedBytes);
      std::vector<double> expected = elementsOf(x);
      for (double& element : expected) element *= 2;
      CHECK(elementsOf(memory.download(y)) == expected);
    }
  }
  CHECK(counters().instantiatedGraphs - atStart.instantiatedGraphs == (options.emulate ? 1 : 0));
  CHECK(counters().liveResources == atStart.liveResources);
}

}  // namespace
}  // namespace warpweld::gpu::testing
