#include "driver/compile/dump/host_program.hpp"

#include <llvm/ADT/StringExtras.h>

#include <cstring>
#include <format>

#include "driver/compile/dump/folder.hpp"
#include "driver/compile/dump/text.hpp"
#include "runtime/plan/stepwise.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::pipeline::dump {
namespace {

std::string spell(const std::array<uint32_t, 3>& size) {
  return std::format("dim3({}, {}, {})", size[0], size[1], size[2]);
}

template <typename Items, typename Spell>
std::string listOf(const Items& items, const Spell& spellOne) {
  return llvm::join(llvm::map_to_vector(items, spellOne), ", ");
}

/// The harness's name for the element type.
std::string_view elementOf(DataType type) {
  // In the order of DataType.
  constexpr std::array<std::string_view, 13> names{"uint8_t",  "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                                   "uint8_t",  "uint16_t", "uint32_t", "uint64_t", "Float16",
                                                   "BFloat16", "float",    "double"};
  return names.at(static_cast<size_t>(type));
}

struct CannotRecord {};

/// A device that does nothing but write down each operation as C++. Its addresses are made up: each named
/// array has a range of its own.
class Recorder final : public StepDevice {
 public:
  Recorder(const Plan& plan, std::span<const Tensor> read, HostProgram& program)
      : plan_(plan), read_(read), program_(program), outputs_(plan.outputs.size()) {}

  const std::string& body() const { return body_; }
  /// The outputs, with their true shapes.
  const std::vector<Port>& outputs() const { return outputs_; }

  std::span<std::byte> workspace() override { return {addressOf("arena"), static_cast<size_t>(mostBytes)}; }
  std::shared_ptr<std::byte> allocate(int64_t /*bytes*/) override { throw CannotRecord(); }

  std::byte* baseOf(const BufferRef& buffer) override {
    if (buffer.space == Space::Status) return addressOf("status");
    if (buffer.space == Space::Input) return addressOf(std::format("inputs[{}]", buffer.index));
    const std::string name = std::format("constant{}", buffer.index);
    if (!llvm::is_contained(names_, name)) load(name, plan_.constants[buffer.index]);
    return addressOf(name);
  }

  std::byte* bindOutput(size_t position, const Port& port) override {
    outputs_[position] = port;
    return addressOf(std::format("outputs[{}]", position));
  }

  void launch(const Launch& launch) override {
    const Step& step = *launch.step;
    if (launch.sizes.tasks == 0) return;
    if (!step.nodes.empty()) line(std::format("// {}", listOf(step.nodes, literal)));
    std::vector<std::string> arguments;
    std::string status;
    for (const auto [buffer, address] : llvm::zip_equal(step.arguments, launch.arguments)) {
      if (buffer.space != Space::Scalars) arguments.push_back(spellAddress(address));
      // A status word comes before any counters.
      if (buffer.space == Space::Status && !step.sites.empty() && status.empty()) status = arguments.back();
    }
    if (!launch.scalars.empty()) {
      arguments.push_back(std::format("k{}::ww_extents<{}>{{{{{}}}}}", step.kernel, launch.scalars.size(),
                                      spellList(launch.scalars)));
    }
    const KernelEntry& kernel = plan_.kernels[step.kernel];
    line(std::format("LAUNCH(k{}::{}, {}, {}, {});", step.kernel, kernel.name,
                     spell(gridOf(launch.sizes.tasks)), spell(kernel.block), llvm::join(arguments, ", ")));
    if (!status.empty()) line(std::format("checkStatus({}, {{{}}});", status, listOf(step.sites, literal)));
  }

  void copy(DataType type, const Shape& shape, std::byte* to, const Shape& toStrides, const std::byte* from,
            const Shape& fromStrides) override {
    line(std::format("copy({}, {{{}}}, {}, {{{}}}, {}, {{{}}});", sizeOf(type), spellList(shape),
                     spellAddress(to), spellList(toStrides), spellAddress(from), spellList(fromStrides)));
  }

  void clear(std::byte* to, int64_t bytes) override {
    line(std::format("clear({}, {});", spellAddress(to), bytes));
  }

  void upload(std::byte* to, const Tensor& dense) override {
    const std::string name = std::format("table{}", program_.constants.size());
    load(name, dense);
    copy(dense.type(), {dense.size()}, to, {1}, addressOf(name), {1});
  }

  void download(std::span<std::byte> to, const std::byte* from) override {
    if (read_.empty()) throw CannotRecord();
    const Tensor value = read_.front().dense();
    read_ = read_.subspan(1);
    std::memcpy(to.data(), value.rawData(), to.size());
    const auto bytes = llvm::map_to_vector(to, [](std::byte byte) { return static_cast<int64_t>(byte); });
    line(std::format("expectSizes({}, {{{}}});", spellAddress(from), spellList(bytes)));
  }

  void wait() override {}

 private:
  /// No array reaches this far from its address, in either direction.
  static constexpr uintptr_t reach = uintptr_t{1} << 40U;
  static constexpr size_t longestBody = 4 << 20;

  static std::string spellList(std::span<const int64_t> numbers) {
    return listOf(numbers, [](int64_t number) { return std::to_string(number); });
  }

  std::byte* addressOf(const std::string& name) {
    const auto found = llvm::find(names_, name);
    const auto number = static_cast<uintptr_t>(found - names_.begin());
    if (found == names_.end()) names_.push_back(name);
    return reinterpret_cast<std::byte*>((number + 1) * reach);  // NOLINT(*-int-to-ptr): it is never read.
  }

  std::string spellAddress(const void* address) const {
    const auto number = reinterpret_cast<uintptr_t>(address);
    const std::string& name = names_.at(number / reach - 1);
    return number % reach == 0 ? name : std::format("{} + {}", name, number % reach);
  }

  void load(const std::string& name, const Tensor& constant) {
    program_.constants[name + ".bin"] = constant;
    line(std::format("char* const {0} = load(\"{0}.bin\", {1});  // {2}", name,
                     constant.size() * sizeOf(constant.type()), constant.describe()));
  }

  void line(const std::string& text) {
    if (body_.size() > longestBody) throw CannotRecord();
    body_ += "  " + text + "\n";
  }

  const Plan& plan_;
  std::span<const Tensor> read_;
  HostProgram& program_;
  std::vector<std::string> names_;
  std::vector<Port> outputs_;
  std::string body_;
};

/// Each kernel's file defines its own helpers, and so gets a namespace.
std::string includeKernels(const Plan& plan) {
  std::string text = "\n";
  for (uint32_t number = 0; number < plan.kernels.size(); ++number) {
    text += std::format("namespace k{} {{\n#include \"../{}{}\"\n}}\n", number, stemOf(plan, number),
                        plan.target == Target::Cuda ? ".cu" : ".hip");
  }
  return text;
}

std::string introduction(const Plan& plan) {
  const std::string build =
      plan.target == Target::Cuda
          ? std::format("nvcc -arch={} --fmad=false -std=c++17 main.cu", plan.arch)
          : std::format("hipcc --offload-arch={} -O3 -ffp-contract=off -std=c++17 main.hip", plan.arch);
  return std::format(
      R"(// Launches the kernels of the folder above, in order, and compares their outputs with the stored ones, which
// an interpreter computed on the host. In this folder:
//
//   {} -o reproducer
//   ./reproducer [TOLERANCE]
//
// The exit status is 0 if the outputs agree, 1 if they differ or a kernel fails, and 2 if the run cannot be made.

#include "harness.h"
)",
      build);
}

std::string mainFor(const Plan& plan, std::span<const Port> outputs, double tolerance) {
  std::string text = std::format(
      "\nint main(int argc, char** argv) {{\n"
      "  const double tolerance = argc > 1 ? parseTolerance(argv[1]) : {};\n  const Addresses inputs = {{\n",
      tolerance);
  for (const auto [number, port] : llvm::enumerate(plan.inputs)) {
    const ByteRange range = byteRange(port.type, port.shape, port.strides);
    text += std::format("      load(\"{}\", {}{}),  // {}: {}\n", inputFile(number), range.size(),
                        range.begin == 0 ? "" : std::format(", {}", -range.begin), literal(port.name),
                        describe(port.type, port.shape));
  }
  text += std::format(
      "  }};\n  const Addresses outputs = {{{}}};\n  run_main(inputs, outputs);\n  bool agrees = true;\n",
      listOf(outputs, [](const Port& port) {
        return std::format("allocate({})", byteRange(port.type, port.shape, port.strides).size());
      }));
  for (const auto [number, port] : llvm::enumerate(outputs)) {
    text += std::format("  agrees &= compare<{}>({}, outputs[{}], \"{}\", {}, tolerance);\n",
                        elementOf(port.type), literal(port.name), number, outputFile(number),
                        elementCount(port.shape));
  }
  return text + "  return agrees ? 0 : 1;\n}\n";
}

}  // namespace

std::optional<HostProgram> hostProgram(const Plan& plan, const PlanSizes& sizes, std::span<const Tensor> read,
                                       double tolerance) {
  HostProgram program{.fileName = plan.target == Target::Cuda ? "main.cu" : "main.hip"};
  Recorder recorder(plan, read, program);
  int64_t arenaBytes = 0;
  try {
    arenaBytes = StepwisePlan(plan, sizes).run(recorder);
  } catch (const CannotRecord&) {
    return std::nullopt;
  } catch (const OtherSize&) {
    return std::nullopt;
  }

  program.source = introduction(plan) + includeKernels(plan) +
                   "\nvoid run_main(const Addresses& inputs, const Addresses& outputs) {\n";
  if (arenaBytes > 0) program.source += std::format("  char* const arena = allocate({});\n", arenaBytes);
  if (plan.statusBytes > 0)
    program.source += std::format("  char* const status = allocate({}, 0);\n", plan.statusBytes);
  program.source += recorder.body() + "}\n" + mainFor(plan, recorder.outputs(), tolerance);
  return program;
}

std::string inputFile(size_t number) { return std::format("input_{}.bin", number); }

std::string outputFile(size_t number) { return std::format("output_{}.bin", number); }

}  // namespace warpweld::pipeline::dump
