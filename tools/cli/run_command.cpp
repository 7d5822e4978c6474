#include <format>

#include "tools/cli/batch.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/output_files.hpp"
#include "tools/cli/stopwatch.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

void printOutputs(const NamedTensors& outputs, const std::vector<TensorFile>& files) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, tensor] : outputs) {
    std::vector<std::string> paths;
    for (const TensorFile& file : files) {
      if (file.name == name) paths.push_back(file.path.string());
    }
    rows.push_back({name, tensor.describe(), paths.empty() ? "not saved" : "-> " + abridged(paths)});
  }
  printTable(rows, "lll");
}

}  // namespace

ExitStatus runCommand(const Arguments& arguments) {
  const Stopwatch loading;
  const ModelFile model(arguments);
  const double loadSeconds = loading.seconds();
  if (isBatch(model, arguments)) return runBatch(model, arguments);
  std::vector<TensorFile> files = outputFiles(model, arguments);
  for (const TensorFile& file : files) checkOutput(model, file.path);
  PictureOptions pictures(arguments);
  const NamedTensors inputs = loadInputs(model, withTestData(arguments), pictures);
  for (const TensorFile& file : files) {
    if (isPicture(file.path)) pictures.addOutput(file.name);
  }
  pictures.checkNames();
  CompileOptions options = arguments.compile;
  for (const TensorFile& file : files) options.extraOutputs.push_back(file.name);
  const Compiled compiled = prepare(model, options, inputs);

  showProgress({.stage = "running"});
  const Stopwatch stopwatch;
  const NamedTensors outputs = compiled.program.run(inputs);
  const double seconds = stopwatch.seconds();

  for (TensorFile& file : files) {
    file.tensor = outputs[file.name];
    if (isPicture(file.path)) file.options = pictures.forWriting(file);
  }
  saveTensors(files, arguments.files);
  if (arguments.json) {
    print(runJson(compiled, seconds, outputs, files));
    return ExitStatus::Done;
  }
  print(std::format("{} on {}: {} in {}, ran in {}", compiled.describeKernels(), compiled.describeTarget(),
                    model.saved() ? "loaded" : "compiled",
                    formatSeconds(compiled.compilation.seconds + (model.saved() ? loadSeconds : 0)),
                    formatSeconds(seconds)));
  printOutputs(outputs, files);
  return ExitStatus::Done;
}

}  // namespace warpweld::cli
