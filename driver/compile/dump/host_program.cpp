#include "driver/compile/dump/host_program.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "compiler/ir/graph.hpp"
#include "driver/compile/dump/folder.hpp"
#include "driver/compile/dump/text.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::pipeline::dump {
namespace {

std::string spell(const BufferRef& buffer) {
  const std::string offset = buffer.offset == 0 ? "" : std::format(" + {}", buffer.offset);
  switch (buffer.space) {
    case Space::Input: return std::format("inputs[{}]{}", buffer.index, offset);
    case Space::Output: return std::format("outputs[{}]{}", buffer.index, offset);
    case Space::Scalars:
    case Space::Constant: return std::format("constant{}{}", buffer.index, offset);
    case Space::Arena: return "arena" + offset;
    case Space::Status: break;
  }
  return "status" + offset;
}

std::string spell(const std::array<uint32_t, 3>& size) {
  return std::format("dim3({}, {}, {})", size[0], size[1], size[2]);
}

template <typename Items, typename Spell>
std::string listOf(const Items& items, const Spell& spellOne) {
  return llvm::join(llvm::map_to_vector(items, spellOne), ", ");
}

std::string argumentsOf(const Step& step) {
  return listOf(step.arguments, [](const BufferRef& buffer) { return spell(buffer); });
}

int64_t bytesOf(const Port& port) { return byteRange(port.type, port.shape, port.strides).size(); }

/// The harness's name for the element type.
std::string_view elementOf(DataType type) {
  // In the order of DataType.
  constexpr std::array<std::string_view, 13> names{"uint8_t",  "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                                   "uint8_t",  "uint16_t", "uint32_t", "uint64_t", "Float16",
                                                   "BFloat16", "float",    "double"};
  return names.at(static_cast<size_t>(type));
}

/// Writes a C++ function `run_NAME(inputs, outputs)` for each function of the graph: the main one, and the
/// body of each loop.
class ProgramWriter {
 public:
  explicit ProgramWriter(HostProgram& program) : program_(program) {}

  /// `folder` leads from the host program to the kernels' files. Returns the C++ function's name.
  std::string addFunction(mlir::func::FuncOp function, const Plan& plan, const std::string& folder) {
    const std::string name = function.getSymName().str();
    std::vector<ww::LoopOp> loops;
    function.walk([&](ww::LoopOp loop) { loops.push_back(loop); });
    auto nextLoop = loops.begin();

    const std::vector<std::string> kernels = includeKernels(plan, name, folder);
    std::string body = declareMemory(plan, name);
    for (const Step& step : plan.steps) {
      if (!step.nodes.empty()) body += std::format("  // {}\n", listOf(step.nodes, literal));
      body += step.loop ? runLoop(step, *nextLoop++, folder) : launch(step, plan, kernels[step.kernel]);
    }
    program_.source += std::format(
        "\nvoid run_{}(const Addresses& inputs, const Addresses& outputs) {{\n{}}}\n", name, body);
    return "run_" + name;
  }

 private:
  /// Each kernel's file defines its own helpers, and so gets a namespace. A kernel is `extern "C"`, and
  /// another function may have one of the same name, so those of a loop's body are renamed.
  std::vector<std::string> includeKernels(const Plan& plan, const std::string& function,
                                          const std::string& folder) {
    std::vector<std::string> names;
    program_.source += "\n";
    for (uint32_t number = 0; number < plan.kernels.size(); ++number) {
      const std::string& name = plan.kernels[number].name;
      const std::string unique = function == "main" ? name : std::format("{}_{}", function, name);
      std::string include = std::format("#include \"{}{}{}\"\n", folder, stemOf(plan, number),
                                        plan.target == Target::Cuda ? ".cu" : ".hip");
      if (unique != name) include = std::format("#define {0} {1}\n{2}#undef {0}\n", name, unique, include);
      const std::string space = std::format("k{}", namespaces_++);
      program_.source += std::format("namespace {} {{\n{}}}\n", space, include);
      names.push_back(std::format("{}::{}", space, unique));
    }
    return names;
  }

  std::string declareMemory(const Plan& plan, const std::string& function) {
    std::string text;
    for (const auto [number, constant] : llvm::enumerate(plan.constants)) {
      const std::string file = std::format("{}_constant_{}.bin", function, number);
      program_.constants[file] = constant;
      text += std::format("  static char* const constant{} = load(\"{}\", {});  // {}\n", number, file,
                          constant.size() * sizeOf(constant.type()), constant.describe());
    }
    if (plan.arenaBytes > 0)
      text += std::format("  static char* const arena = allocate({});\n", plan.arenaBytes);
    if (plan.statusBytes > 0)
      text += std::format("  static char* const status = allocate({}, 0);\n", plan.statusBytes);
    return text;
  }

  static std::string launch(const Step& step, const Plan& plan, const std::string& function) {
    const KernelEntry& kernel = plan.kernels[step.kernel];
    std::string text = std::format("  LAUNCH({}, {}, {}, {});\n", function, spell(kernel.grid),
                                   spell(kernel.block), argumentsOf(step));
    for (const BufferRef& argument : step.arguments) {
      if (argument.space == Space::Status)
        text += std::format("  checkStatus({}, {{{}}});\n", spell(argument), listOf(step.sites, literal));
    }
    return text;
  }

  /// `Loop` in runtime/plan/plan.hpp gives the order of the step's arguments.
  std::string runLoop(const Step& step, ww::LoopOp op, const std::string& folder) {
    const Plan& body = *step.loop->body;
    const std::string function = addFunction(ww::bodyOf(op), body, folder + op.getBody().str() + "/");
    const size_t carried = step.loop->carried;
    const auto inputs = std::span(step.arguments).subspan(1, body.inputs.size());
    const auto results = std::span(step.arguments).subspan(1 + inputs.size(), body.outputs.size() - 1);
    const auto spares = std::span(step.arguments).last(1 + carried);
    std::vector<std::string> carriedValues;
    std::vector<std::string> stacks;
    for (const auto [i, result] : llvm::enumerate(results)) {
      const int64_t bytes = bytesOf(body.outputs[i + 1]);
      if (i < carried) {
        carriedValues.push_back(std::format("{{{}, {}, {}}}", spell(result), spell(spares[i + 1]), bytes));
      } else {
        stacks.push_back(std::format("{{{}, {}, {}}}", spell(result), bytes, result.bytes));
      }
    }
    return std::format("  loop({}, {}, {},\n       {{{}}},\n       {{{}}},\n       {{{}}});\n", function,
                       spell(step.arguments.front()), spell(spares.front()),
                       listOf(inputs, [](const BufferRef& input) { return spell(input); }),
                       llvm::join(carriedValues, ", "), llvm::join(stacks, ", "));
  }

  HostProgram& program_;
  size_t namespaces_ = 0;
};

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

std::string mainFor(const Plan& plan, double tolerance) {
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
      listOf(plan.outputs, [](const Port& port) { return std::format("allocate({})", bytesOf(port)); }));
  for (const auto [number, port] : llvm::enumerate(plan.outputs)) {
    text +=
        std::format("  agrees &= compare<{}>({}, outputs[{}], \"{}\", {}, tolerance);\n",
                    elementOf(port.type), literal(port.name.empty() ? "extents of the outputs" : port.name),
                    number, outputFile(number), elementCount(port.shape));
  }
  return text + "  return agrees ? 0 : 1;\n}\n";
}

}  // namespace

HostProgram hostProgram(mlir::ModuleOp module, const Plan& plan, double tolerance) {
  HostProgram program{.fileName = plan.target == Target::Cuda ? "main.cu" : "main.hip",
                      .source = introduction(plan)};
  ProgramWriter(program).addFunction(ww::mainFunction(module), plan, "../");
  program.source += mainFor(plan, tolerance);
  return program;
}

std::string inputFile(size_t number) { return std::format("input_{}.bin", number); }

std::string outputFile(size_t number) { return std::format("output_{}.bin", number); }

}  // namespace warpweld::pipeline::dump
