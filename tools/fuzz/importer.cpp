// libFuzzer's target for models. What the importer accepts has to be valid IR, which stays valid through the
// passes and, if it is small, runs on the reference.

#include "compiler/onnx/importer.hpp"

#include <mlir/IR/Verifier.h>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/interpreter.hpp"
#include "passes/passes.hpp"
#include "tools/fuzz/expect.hpp"

namespace warpweld::fuzz {
namespace {

constexpr int64_t openExtent = 3;
constexpr int64_t mostElements = 1 << 10;
constexpr int64_t mostOps = 300;

importer::Specialization specializationOf(const Model& model) {
  importer::Specialization specialization;
  for (const ValueInfo& input : model.inputs()) {
    if (input.hasDefault) continue;
    Shape shape;
    for (const Dimension& dimension : input.shape)
      shape.push_back(dimension.extent < 0 ? openExtent : dimension.extent);
    auto& given = specialization.inputs.emplace_back(input.name, shape);
    if (input.decidesShape && elementCount(shape) <= mostElements)
      given.value = reference::filled(input.type, shape, 1);
  }
  return specialization;
}

/// Leaves out loops, which may rightly run for ever, and windows, whose work the sizes do not bound.
bool isQuickToRun(mlir::func::FuncOp function) {
  const auto areSmall = [](mlir::ValueRange values) {
    return llvm::all_of(values, [](mlir::Value value) {
      return ww::sizeOf(value) <= mostElements &&
             llvm::all_of(ww::shapeOf(value), [](int64_t extent) { return extent <= mostElements; });
    });
  };
  int64_t ops = 0;
  return areSmall(function.getArguments()) && llvm::all_of(function.front(), [&](mlir::Operation& op) {
           double taps = 1;
           if (auto window = mlir::dyn_cast<ww::WindowReduceOp>(op)) {
             for (const int64_t extent : window.getWindow()) taps *= static_cast<double>(extent);
           }
           return ++ops <= mostOps && taps <= mostElements && !mlir::isa<ww::LoopOp, ww::ReadOp>(op) &&
                  areSmall(op.getResults());
         });
}

void verifyAfter(std::string_view step, mlir::ModuleOp module) {
  if (mlir::failed(mlir::verify(module)))
    throw Error(ErrorKind::Internal, std::format("the graph is invalid after {}", step));
}

void import(std::string_view bytes) {
  const Model model = bytes.starts_with('<') ? Model::fromText(bytes) : Model::fromBytes(bytes);
  const auto context = ww::createContext();
  importer::ImportedGraph graph = importer::importModel(model, specializationOf(model), *context);
  verifyAfter("importing", *graph.module);
  mlir::func::FuncOp function = ww::mainFunction(*graph.module);
  if (!isQuickToRun(function)) return;

  std::vector<Tensor> inputs;
  for (const mlir::Value argument : function.getArguments())
    inputs.push_back(reference::filled(ww::dataType(argument), ww::shapeOf(argument).vec(), 1));
  accepts([&] { reference::interpret(function, inputs); });
  passes::Notes notes;
  for (const passes::Pass& pass : passes::pipeline()) pass.run(function, {}, notes);
  verifyAfter("the passes", *graph.module);
}

}  // namespace
}  // namespace warpweld::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  warpweld::fuzz::accepts([&] { warpweld::fuzz::import({data, size}); });
  return 0;
}
