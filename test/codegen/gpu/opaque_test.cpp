// A GPU's sort, scatter and suppression with sizes that may be 0 and have no guards, as those from the data
// do. Their kernels are launched one by one, and compared with the CPU's code.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "codegen/gpu/backend.hpp"
#include "driver/compile/disk_cache.hpp"
#include "runtime/extent/symbols.hpp"
#include "runtime/gpu/loaded_plan.hpp"
#include "runtime/plan/symbolic_plan.hpp"
#include "test/support/gpu.hpp"
#include "test/support/numeric.hpp"

namespace warpweld::gpu::testing {
namespace {

/// An opaque kernel on the emulator, whose four sizes are all symbols.
class AnySize {
 public:
  /// `types` are those of the operands and then of the result.
  AnySize(const OpaqueKernel& opaque, const std::vector<DataType>& types) : opaque_(opaque) {
    kernel_.name = "opaque";
    kernel_.opaque = opaque;
    for (const char* name : {"rows", "length", "count", "width"})
      kernel_.opaqueSizes.push_back(symbols_.add({kernel_.opaqueSizes.size(), name, {0, 5000}, 256, 1}));
    for (const DataType type : types)
      kernel_.addBuffer(kernel::Buffer::Kind::Operand, kernel::typeOf(type), 1);
    const auto backend = createBackend(
        emulated(Target::Cuda), std::make_shared<pipeline::DiskCache>(pipeline::DiskCache::ofUser(false)));
    launches_ = backend->add(kernel_).launches;
    const auto plan = std::make_shared<Plan>(Plan{.target = Target::Cuda, .emulated = true});
    backend->finish(*plan);
    loaded_.emplace(plan, 0);
    CHECK(symbols_.guards().empty());
  }

  /// Checks the result for these sizes, and returns how many kernels ran.
  int64_t check(const Shape& sizes, std::vector<Tensor> buffers, DataType type, const Shape& shape) {
    INFO("sizes " << test::listOf(sizes));
    const Tensor expected = onCpu(sizes, buffers, type, shape);
    // The emulator takes host memory for the device's.
    const Tensor result = buffers.emplace_back(smallNumbers(type, shape));
    const auto valueOf = [&](const Extent& extent) {
      ShapeProgramBuilder builder;
      const ShapeProgram::Slot slot = builder.add(extent);
      return builder.program().run(sizes).value().at(slot);
    };
    while (buffers.size() < kernel_.buffers.size())
      buffers.push_back(
          smallNumbers(DataType::I32, {valueOf(kernel_.buffers[buffers.size()].bounds.high) + 1}));

    const Context::Scope scope(loaded_->context());
    const int64_t before = emulator::counters().executedKernels;
    for (const kernel::Launch& launch : launches_) {
      KernelArguments arguments;
      for (const int buffer : launch.buffers)
        if (buffer != kernel_.scalarsBuffer()) arguments.buffers.push_back(buffers[buffer].mutableRawData());
      for (const Extent& scalar : kernel_.context->scalars()) arguments.scalars.push_back(valueOf(scalar));
      loaded_->launch(launch.kernel, valueOf(launch.tasks), arguments, nullptr);
    }
    REQUIRE(loaded_->context().driver().waitForStream(nullptr) == status::success);
    CHECK(elementsOf(result) == elementsOf(expected));
    return emulator::counters().executedKernels - before;
  }

 private:
  Tensor onCpu(const Shape& sizes, const std::vector<Tensor>& operands, DataType type, const Shape& shape) {
    setSizes(opaque_, sizes);
    Tensor result = Tensor::allocate(type, shape);
    std::vector<void*> arguments;
    for (const Tensor& operand : operands) arguments.push_back(operand.mutableRawData());
    arguments.push_back(result.mutableRawData());
    const Tensor scratch = Tensor::allocate(DataType::U8, {scratchBytesOf(opaque_)});
    runOpaqueKernel(opaque_, arguments.data(), 0, tasksOf(opaque_), scratch.mutableRawData());
    return result;
  }

  OpaqueKernel opaque_;
  Symbols symbols_;
  kernel::Kernel kernel_;
  std::vector<kernel::Launch> launches_;
  std::optional<LoadedPlan> loaded_;
};

TEST_CASE("a GPU sort launches only the merges that its rows need", "[gpu][shapes]") {
  AnySize sort({.descending = true}, {DataType::F32, DataType::I32});
  for (const auto [length, count, launches] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {256, 256, 1}, {257, 5, 2}, {2048, 2048, 2}, {2049, 300, 3}}) {
    const Tensor keys = test::randomTensor(DataType::F32, {2, length}, 1);
    CHECK(sort.check({2, length, count, 1}, {keys}, DataType::I32, {2, count}) == launches);
  }
}

TEST_CASE("a GPU scatter takes any number of updates, and none", "[gpu][shapes]") {
  AnySize scatter({.kind = OpaqueKernel::Kind::Scatter, .update = OpaqueKernel::Update::Add},
                  {DataType::F32, DataType::I32, DataType::F32, DataType::F32});
  for (const auto [count, width, launches] :
       std::vector<std::array<int64_t, 3>>{{0, 3, 1}, {1, 1, 2}, {300, 41, 3}}) {
    const std::vector operands{smallNumbers(DataType::F32, {7, width}),
                               test::randomTensor(DataType::I32, {count}, 1, 0, 7),
                               smallNumbers(DataType::F32, {count, width}, 2)};
    CHECK(scatter.check({1, 7, count, width}, operands, DataType::F32, {7, width}) == launches);
  }
}

TEST_CASE("a GPU suppresses any number of boxes", "[gpu][shapes]") {
  AnySize nms({.kind = OpaqueKernel::Kind::Nms},
              {DataType::F32, DataType::F32, DataType::F32, DataType::I32});
  for (const auto [batch, classes, boxes, most] :
       std::vector<std::array<int64_t, 4>>{{1, 1, 1, 1}, {2, 3, 20, 20}, {2, 2, 300, 9}}) {
    // The planes are each box's low corner, and then its high one.
    const Tensor corners = test::randomTensor(DataType::F32, {batch, 4, boxes}, 1, 0, 1);
    for (int64_t i = 0; i < corners.size(); ++i) corners.mutableData<float>()[i] += i / boxes % 4 < 2 ? 0 : 1;
    const std::vector operands{corners, test::randomTensor(DataType::F32, {batch, classes, boxes}, 2),
                               test::tensorOf(DataType::F32, {1}, {0.4})};
    nms.check({batch * classes, boxes, most, classes}, operands, DataType::I32, {batch, classes, most});
  }
}

}  // namespace
}  // namespace warpweld::gpu::testing
