#include "driver/compile/dump/reproducer.hpp"

#include <cstring>
#include <format>
#include <random>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/compile/dump/folder.hpp"
#include "driver/compile/dump/host_program.hpp"
#include "runtime/plan/arena.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::pipeline::dump {
namespace {

ByteRange rangeOf(const Port& port) { return byteRange(port.type, port.shape, port.strides); }

/// The bytes of a run's tensors, without those whose sizes depend on the data.
int64_t bytesOfRun(const Plan& plan, const PlanSizes& sizes) {
  const Shape values = sizes.shapes.run(symbolValuesOf(plan)).value();
  std::vector<Allocation> allocations;
  for (const auto& [bytes, firstStep, lastStep] : sizes.allocations)
    allocations.push_back({std::max<int64_t>(values[bytes], 0), firstStep, std::max(firstStep, lastStep)});
  int64_t bytes = planArena(allocations);
  for (const Port& port : llvm::concat<const Port>(plan.inputs, plan.outputs)) {
    if (!llvm::is_contained(port.shape, -1)) bytes += rangeOf(port).size();
  }
  return bytes;
}

/// As `reference::interpret`. Appends the operand of each read to `read`.
std::vector<Tensor> interpretAndNoteReads(mlir::Block& block, std::span<const Tensor> inputs,
                                          std::vector<Tensor>& read) {
  return reference::runBlock(block, inputs, [&](mlir::Operation* op, std::span<const Tensor> operands) {
    auto fusion = mlir::dyn_cast<ww::FusionOp>(op);
    mlir::Operation* opaque = fusion ? ww::opaqueIn(fusion) : nullptr;
    if (mlir::isa_and_present<ww::ReadOp>(opaque)) read.push_back(operands[0]);
    auto loop = mlir::dyn_cast_if_present<ww::LoopOp>(opaque);
    if (!loop) return reference::evaluate(op, operands);
    return reference::iterate(loop, operands, [&](std::span<const Tensor> arguments) {
      return interpretAndNoteReads(ww::bodyOf(loop).front(), arguments, read);
    });
  });
}

std::string_view bytesOf(const Tensor& dense) {
  return {static_cast<const char*>(dense.rawData()), dense.size() * sizeOf(dense.type())};
}

/// Fills `dense` with floats between 0 and 1, random pixels or bools, or 0 for integers that may be indices.
void makeUp(const Tensor& dense, std::mt19937& random) {
  const auto next = [&, type = dense.type()]() -> double {
    if (isFloat(type)) return std::ldexp(static_cast<double>(random()) + 1, -32);
    return static_cast<double>(random() % (type == DataType::U8 ? 256 : type == DataType::Bool ? 2 : 1));
  };
  reference::forEachChunk(dense.size(), [&](int64_t first, size_t count) {
    std::vector<double> values(count);
    std::ranges::generate(values, next);
    reference::write<double>(dense, first, values);
  });
}

/// Writes all the memory that the input spans, and returns the view of it that has the port's strides. An
/// example's gaps are written as zeros, since the caller may keep anything in them.
Tensor writeInput(const std::filesystem::path& path, const Port& port, const Tensor* example,
                  std::mt19937& random) {
  const ByteRange range = rangeOf(port);
  const auto elementBytes = static_cast<int64_t>(sizeOf(port.type));
  const Tensor memory = Tensor::allocate(port.type, {range.size() / elementBytes});
  Tensor view = memory.strided(port.shape, port.strides, -range.begin / elementBytes);
  if (example != nullptr && example->isOnHost() && example->shape() == port.shape && view.size() > 0) {
    std::memset(memory.mutableRawData(), 0, static_cast<size_t>(range.size()));
    copyStrided(sizeOf(port.type), port.shape, view.mutableRawData(), port.strides, example->rawData(),
                example->strides());
  } else {
    makeUp(memory, random);
  }
  write(path, bytesOf(memory));
  return view;
}

/// The tolerance for the outputs, which depends on the narrowest float type in the graph.
double toleranceFor(mlir::ModuleOp module, Precision precision) {
  constexpr double forF32 = 1e-3;
  constexpr double forF16 = 2e-2;
  constexpr double forBf16 = 1e-1;
  double tolerance = precision == Precision::F32 ? forF32 : forF16;
  module.walk([&](mlir::Operation* op) {
    for (const mlir::Value result : op->getResults()) {
      if (ww::dataType(result) == DataType::F16) tolerance = std::max(tolerance, forF16);
      if (ww::dataType(result) == DataType::BF16) tolerance = forBf16;
    }
  });
  return tolerance;
}

}  // namespace

void writeReproducer(mlir::ModuleOp module, const Plan& plan, const PlanSizes& sizes,
                     const CompileOptions& options, const NamedTensors& examples) {
  // The plan for the rest of the model is compiled, and dumped, once a run has told the size.
  if (sizes.wanted) return;
  const std::filesystem::path folder = options.dumpFolder / "reproducer";
  const auto warn = [&](const std::string& warning) {
    if (options.onWarning) options.onWarning(warning);
  };
  if (const int64_t bytes = bytesOfRun(plan, sizes); bytes > mostBytes) {
    return warn(
        std::format("the dump has no reproducer: a run's tensors take {} MiB, and the limit is {} MiB",
                    bytes >> 20, mostBytes >> 20));
  }
  if (options.onProgress) options.onProgress({.stage = "running the reference for the reproducer"});
  std::mt19937 random(1);
  std::vector<Tensor> inputs;
  for (const auto [number, port] : llvm::enumerate(plan.inputs))
    inputs.push_back(writeInput(folder / inputFile(number), port, examples.find(port.name), random));
  std::vector<Tensor> outputs;
  std::vector<Tensor> read;
  try {
    outputs = interpretAndNoteReads(ww::mainFunction(module).front(), inputs, read);
  } catch (const OtherSize&) {
    return warn("the dump has no reproducer: its inputs give another size than the code is for");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput) throw;
    if (sizes.isStepwise) return warn(std::format("the dump has no reproducer: {}", error.what()));
    warn(std::format("the dump's reproducer has no outputs to compare with: {}", error.what()));
  }
  for (size_t number = 0; number < plan.outputs.size(); ++number) {
    std::error_code ignored;  // An earlier dump may have left one.
    std::filesystem::remove(folder / outputFile(number), ignored);
    if (!outputs.empty()) write(folder / outputFile(number), bytesOf(outputs[number].dense()));
  }

  const std::optional<HostProgram> program =
      hostProgram(plan, sizes, read, toleranceFor(module, options.precision));
  if (!program) return warn("the dump has no reproducer: a run has too many steps, or takes too much memory");
  for (const auto& [name, constant] : program->constants) write(folder / name, bytesOf(constant));
  write(folder / "harness.h", harnessFor(plan.target));
  write(folder / program->fileName, program->source);
}

}  // namespace warpweld::pipeline::dump
