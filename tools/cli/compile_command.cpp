#include <format>

#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/session.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

void printExplanation(const Compilation& compilation) {
  if (!compilation.kernels.empty()) print("\nkernels");
  for (const KernelInfo& kernel : compilation.kernels) {
    print(std::format("  {}: {}", kernel.name, abridged(kernel.nodes, SIZE_MAX)));
    if (!kernel.resources.empty()) print("    " + kernel.resources);
  }
  if (!compilation.explanation.empty()) print("\nnot fused");
  for (const std::string& reason : compilation.explanation) print("  " + reason);
}

Compilation compileFor(const Model& model, const Arguments& arguments) {
  if (arguments.inputs.empty()) return compile(model, arguments.compile).prepareShapes();
  const NamedTensors inputs = loadInputs(model, arguments);
  return compile(model, arguments.compile, inputs).prepare(inputs);
}

}  // namespace

ExitStatus compileCommand(const Arguments& arguments) {
  const Model model = loadModel(arguments.model);
  const Compilation compilation = compileFor(model, arguments);
  if (arguments.json) {
    print(compileJson({model, arguments.compile, compilation}, arguments.explain));
    return ExitStatus::Done;
  }
  print(std::format("{} -> {} for {} in {}", counted(nodeCount(model), "node"),
                    counted(compilation.kernels.size(), "kernel"),
                    describeTarget(arguments.compile, compilation), formatSeconds(compilation.seconds)));
  print(std::format("code {}, weights {}, workspace {}", formatBytes(compilation.codeBytes),
                    formatBytes(compilation.weightBytes), formatBytes(compilation.workspaceBytes)));
  if (arguments.explain) printExplanation(compilation);
  return ExitStatus::Done;
}

}  // namespace warpweld::cli
