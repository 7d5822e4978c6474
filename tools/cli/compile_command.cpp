#include <format>

#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/stopwatch.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

void printExplanation(const Compilation& compilation) {
  if (!compilation.kernels.empty()) print("\nkernels");
  for (const KernelInfo& kernel : compilation.kernels) {
    print(std::format("  {}: {}", kernel.name, abridged(kernel.nodes, SIZE_MAX)));
    if (!kernel.schedule.empty()) print("    " + kernel.schedule);
    if (!kernel.resources.empty()) print("    " + kernel.resources);
  }
  if (!compilation.explanation.empty()) print("\nnot fused");
  for (const std::string& reason : compilation.explanation) print("  " + reason);
  if (!compilation.pinned.empty()) print("\npinned");
  for (const std::string& reason : compilation.pinned) print("  " + reason);
}

/// Refuses, before the long work, a path that could overwrite a model or whose folder does not exist.
void checkOutput(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::string fault;
  if (!namesSavedProgram(path)) {
    fault = "the name of a saved program ends in .ww";
  } else if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
    fault = "its folder does not exist";
  }
  if (!fault.empty())
    throw Error(ErrorKind::InvalidInput, std::format("{} cannot be written: {}", path.string(), fault));
}

Compiled compileFor(const ModelFile& file, const Arguments& arguments) {
  if (!arguments.compile.dimRanges.empty() && arguments.inputs.empty()) {
    const Stopwatch stopwatch;
    const Program program = compile(*file.model(), arguments.compile);
    const std::vector<Compilation> variants = program.compilations();
    // Some variants only find out which other one a run needs.
    const auto steps = [](const Compilation& variant) { return variant.kernels.size(); };
    Compiled compiled{file, program, std::ranges::max(variants, {}, steps)};
    compiled.compilation.seconds = stopwatch.seconds();
    if (variants.size() > 1)
      tell("note", std::format("the ranges take {} variants of the code", variants.size()));
    return compiled;
  }
  if (arguments.inputs.empty()) {
    const Program program = compile(*file.model(), arguments.compile);
    return {file, program, program.prepareShapes()};
  }
  return prepare(file, arguments.compile,
                 file.completeInputs(arguments.compile, {.given = loadInputs(file, arguments)}));
}

/// Compiles for each architecture and each set of shapes that the command line names.
std::vector<Compiled> compileAll(const ModelFile& file, const Arguments& arguments) {
  const std::vector<CompileOptions> variants = variantsOf(arguments);
  std::vector<Compiled> all;
  Arguments one = arguments;
  for (const CompileOptions& options : variants) {
    one.compile = options;
    if (variants.size() > 1 && !options.dumpFolder.empty())
      one.compile.dumpFolder /= std::to_string(all.size());
    all.push_back(compileFor(file, one));
  }
  return all;
}

void printCompiled(const Compiled& compiled, bool namesInputs) {
  const Compilation& compilation = compiled.compilation;
  print(std::format("{}{} for {} in {}", namesInputs ? compiled.describeInputs() + ": " : "",
                    compiled.describeKernels(), compiled.describeTarget(),
                    formatSeconds(compilation.seconds)));
  print(std::format("{}code {}, weights {}, workspace {}", namesInputs ? "  " : "",
                    formatBytes(compilation.codeBytes), formatBytes(compilation.weightBytes),
                    formatBytes(compilation.workspaceBytes)));
}

}  // namespace

ExitStatus compileCommand(const Arguments& arguments) {
  if (arguments.savedProgram) checkOutput(*arguments.savedProgram);
  const ModelFile file(loadModel(arguments));
  const std::vector<Compiled> all = compileAll(file, arguments);
  if (arguments.savedProgram) {
    showProgress({.stage = "saving"});
    std::vector<Program> programs;
    for (const Compiled& compiled : all) programs.push_back(compiled.program);
    Program::combine(programs).save(*arguments.savedProgram);
  }
  if (arguments.json) {
    print(compileJson(all, arguments.explain, arguments.savedProgram));
    return ExitStatus::Done;
  }
  for (const Compiled& compiled : all) {
    printCompiled(compiled, all.size() > 1);
    if (arguments.explain) printExplanation(compiled.compilation);
  }
  if (const auto& path = arguments.savedProgram)
    print(std::format("wrote {} ({})", path->string(), formatBytes(fileBytes(*path))));
  return ExitStatus::Done;
}

}  // namespace warpweld::cli
