#include "driver/verify/minimize/minimize.hpp"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <unistd.h>

#include <format>
#include <fstream>

#include <warpweld/tensor_file.hpp>

#include "compiler/onnx/tensor_proto.hpp"
#include "driver/compile/precision.hpp"
#include "driver/verify/minimize/check_command.hpp"
#include "driver/verify/report/wording.hpp"

namespace warpweld::verifier {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view scriptName = "repeat.sh";

/// The contents of a folder's files, by their paths within it.
using Files = std::map<std::string, std::string>;

std::vector<size_t> positionsOf(const Model& model, const std::vector<std::string>& names) {
  const std::set<std::string> wanted(names.begin(), names.end());
  std::vector<size_t> positions;
  for (const auto [position, node] : llvm::enumerate(model.impl().graph.nodes)) {
    if (wanted.contains(node.name)) positions.push_back(position);
  }
  return positions;
}

/// The options of `warpweld verify` that bear on the result, each after a space.
std::string optionWords(const Submodel& submodel, const CompileOptions& options, const Overrides& overrides) {
  std::string words;
  const auto add = [&](std::string_view option, const std::string& value) {
    words += std::format(" --{}={}", option, shellWord(value));
  };
  add("target", std::string(nameOf(options.target)));
  if (options.emulate) words += " --emulate";
  if (!options.arch.empty()) add("arch", options.arch);
  if (options.threads != 0) add("threads", std::to_string(options.threads));
  if (options.device != 0) add("device", std::to_string(options.device));
  if (options.precision != Precision::F32) add("precision", std::string(pipeline::nameOf(options.precision)));
  for (const std::string& node : options.keepF32) add("keep-f32", node);
  for (const std::string& pass : options.disabledPasses) add("disable-pass", pass);
  if (overrides.relative) add("rtol", std::format("{}", *overrides.relative));
  if (overrides.absolute) add("atol", std::format("{}", *overrides.absolute));
  for (const auto& [name, tensor] : submodel.inputs) {
    if (!tensor.isDense()) add("strides", name + "=" + listed(tensor.strides(), ","));
  }
  return words;
}

std::string againstOption(const VerifyOptions& checks) {
  const fs::path& library = checks.onnxRuntimeLibrary;
  return "--against=onnxruntime" + (library.empty() ? "" : "=" + fs::absolute(library).string());
}

/// The whole model's options, less those that do not apply to a submodel, whose shapes are all fixed.
CompileOptions optionsFor(const Model& submodel, CompileOptions options) {
  options.shapes.clear();
  options.dims.clear();
  options.extraOutputs.clear();
  options.dumpFolder.clear();
  options.onProgress = {};
  options.cache = false;
  std::erase_if(options.keepF32,
                [&](const std::string& node) { return positionsOf(submodel, {node}).empty(); });
  return options;
}

ImportedModel importSubmodel(const Submodel& submodel, const CompileOptions& options) {
  const Model model = Model::fromBytes(submodel.bytes);
  return {model, optionsFor(model, options), submodel.inputs};
}

/// The submodel, its inputs, and the reference's outputs, in the layout of ONNX's test folders.
Files testFolderOf(const Submodel& submodel, const ImportedModel& imported) {
  Files files{{"model.onnx", submodel.bytes}};
  for (const auto [i, input] : llvm::enumerate(submodel.inputs))
    files[std::format("test_data_set_0/input_{}.pb", i)] =
        importer::serializeTensor(input.tensor, input.name);
  const std::vector<Tensor> outputs = imported.compute(imported.outputValues());
  for (const auto [i, name] : llvm::enumerate(imported.outputNames()))
    files[std::format("test_data_set_0/output_{}.pb", i)] = importer::serializeTensor(outputs[i], name);
  return files;
}

/// Writes the files beside `folder` and then moves them in, in place of those of an earlier reduction.
void writeFiles(const fs::path& folder, const Files& files) try {
  const fs::path target = (fs::weakly_canonical(fs::absolute(folder)) / "").parent_path();
  const fs::path draft = std::format("{}.partial-{}", target.string(), getpid());
  const auto tidy = llvm::make_scope_exit([&] {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  });
  for (const auto& [name, bytes] : files) {
    fs::create_directories((draft / name).parent_path());
    std::ofstream file(draft / name, std::ios::binary);
    file << bytes;
    file.close();
    if (!file) throw fs::filesystem_error("", std::error_code(errno, std::generic_category()));
    if (name == scriptName) fs::permissions(draft / name, fs::perms::owner_exec, fs::perm_options::add);
  }
  fs::create_directories(target);
  for (const char* name : {"test_data_set_0", "kernel.s", "kernel.cu", "kernel.hip", "check.log"})
    fs::remove_all(target / name);
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(draft), {}))
    fs::rename(entry, target / entry.filename());
} catch (const fs::filesystem_error& error) {
  throw Error(ErrorKind::InvalidInput,
              std::format("cannot write {}: {}", folder.string(), error.code().message()));
}

/// Writes a test folder with a script that repeats the failure. `commandFor` gives that command for the
/// folder, which it gets as a word of the shell.
Reduced writeReduction(const fs::path& folder, const Submodel& submodel, const ImportedModel& imported,
                       Files files, llvm::function_ref<std::string(const std::string&)> commandFor) {
  files.merge(testFolderOf(submodel, imported));
  files[std::string(scriptName)] =
      std::format("#!/bin/sh\nexec {} \"$@\"\n", commandFor(R"sh("$(dirname "$0")")sh"));
  writeFiles(folder, files);
  Reduced reduced{.folder = folder, .command = commandFor(shellWord(folder.string()))};
  for (const importer::NodeDef& node : imported.model().impl().graph.nodes)
    reduced.nodes.push_back(node.name);
  return reduced;
}

/// The result of `work`, or none if it fails: a candidate that cannot be run does not show the fault.
template <typename Work>
auto unlessItFails(const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Stopped) throw;
    return std::nullopt;
  }
}

std::vector<size_t> allNodesOf(const Model& model) {
  std::vector<size_t> nodes(model.impl().graph.nodes.size());
  std::iota(nodes.begin(), nodes.end(), size_t{0});
  return nodes;
}

std::string sourceFileName(Target target) {
  if (target == Target::Cuda) return "kernel.cu";
  return target == Target::Hip ? "kernel.hip" : "kernel.s";
}

/// Guesses for `shrink`: the culprit's nodes, alone and then with its producers, which decide its layouts.
std::vector<std::vector<std::string>> guessesFrom(const VerifyReport& report, const Culprit& culprit) {
  if (!culprit.kernel) return {};
  std::vector<std::string> wider = culprit.nodes;
  for (const size_t producer : report.kernels[*culprit.kernel].producers)
    llvm::append_range(wider, report.kernels[producer].nodes);
  return {culprit.nodes, wider};
}

}  // namespace

Submodel shrink(const ImportedModel& imported, std::span<const std::vector<std::string>> guesses,
                llvm::function_ref<bool(const Submodel&)> fails) {
  SubmodelExtractor extractor(imported);
  std::vector<size_t> nodes = allNodesOf(imported.model());
  const auto attempt = [&](const std::vector<size_t>& fewer) {
    imported.progress(std::format("reducing: {} left", counted(nodes.size(), "node")));
    if (!extractor.canCut(fewer) || !fails(extractor.cut(fewer))) return false;
    nodes = fewer;
    return true;
  };
  for (const std::vector<std::string>& guess : guesses) {
    if (attempt(positionsOf(imported.model(), guess))) break;
  }
  // Runs of nodes are left out, from half of them down to single ones.
  for (size_t run = (nodes.size() + 1) / 2; run > 0;) {
    const size_t before = nodes.size();
    for (size_t end = nodes.size(); end > 0;) {
      const size_t begin = end - std::min(run, end);
      std::vector<size_t> fewer = nodes;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(begin), fewer.begin() + static_cast<ptrdiff_t>(end));
      attempt(fewer);
      end = begin;
    }
    // Single nodes are tried again until none can go.
    if (run == 1 && nodes.size() == before) break;
    run = (run + 1) / 2;
  }
  return extractor.cut(nodes);
}

void requireReduceFolder(const fs::path& folder, const Model& model) {
  std::error_code status;
  if (!fs::exists(folder, status)) return;
  if (fs::exists(folder / scriptName, status)) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, status))
      checkNotSource(entry, model);
    return;
  }
  if (fs::is_directory(folder, status) && fs::is_empty(folder, status)) return;
  throw Error(ErrorKind::InvalidInput,
              std::format("cannot reduce into {}: it exists, and is not an empty folder", folder.string()));
}

Reduced writeTestFolder(const fs::path& folder, const Submodel& submodel, const CompileOptions& options,
                        const Overrides& overrides, const Files& extraFiles,
                        const std::vector<std::string>& extraWords) {
  const ImportedModel imported = importSubmodel(submodel, options);
  std::string words = optionWords(submodel, imported.options(), overrides);
  for (const std::string& word : extraWords) words += " " + shellWord(word);
  return writeReduction(folder, submodel, imported, extraFiles,
                        [&](const std::string& where) { return "warpweld verify " + where + words; });
}

Reduced minimizeTargetFault(const ImportedModel& imported, const VerifyReport& report, CheckSettings settings,
                            const fs::path& folder) {
  const Culprit culprit = report.culprit.value_or(Culprit());
  const auto check = [&](const Submodel& submodel) {
    const ImportedModel smaller = importSubmodel(submodel, imported.options());
    return checkTarget(smaller, smaller.compute(smaller.outputValues()), settings);
  };
  settings.keepSources = false;
  settings.passesOnly = isPass(culprit.stage);
  const Submodel submodel = shrink(imported, guessesFrom(report, culprit), [&](const Submodel& candidate) {
    const std::optional<VerifyReport> found = unlessItFails([&] { return check(candidate); });
    return found && found->culprit && found->culprit->stage == culprit.stage;
  });

  settings.keepSources = true;
  settings.passesOnly = false;
  const VerifyReport last = check(submodel);
  std::string source;
  for (const KernelCheck& kernel : last.kernels) {
    if (!culprit.kernel || kernel.verdict == Verdict::Mismatch) source += kernel.source;
  }
  return writeTestFolder(folder, submodel, imported.options(), settings.overrides,
                         {{sourceFileName(imported.options().target), source}});
}

Reduced minimizeOnnxRuntimeFault(const ImportedModel& imported, const ExternalCheck& difference,
                                 const Engine& runtime, const CheckSettings& settings,
                                 const VerifyOptions& checks) {
  const std::vector<std::vector<std::string>> guesses{{difference.node}};
  const Submodel submodel = shrink(imported, guesses, [&](const Submodel& candidate) {
    const std::optional<ExternalCheck> found = unlessItFails([&] {
      const ImportedModel smaller = importSubmodel(candidate, imported.options());
      return compareWithOnnxRuntime(smaller, smaller.compute(smaller.outputValues()), runtime, settings);
    });
    return found && !found->passed();
  });
  return writeTestFolder(checks.reduceFolder, submodel, imported.options(), settings.overrides, {},
                         {againstOption(checks)});
}

Reduced minimizeOnnxRuntimeError(const ImportedModel& imported, const Engine& runtime,
                                 const VerifyOptions& checks) {
  const Submodel submodel = shrink(imported, {}, [&](const Submodel& candidate) {
    const Model model = Model::fromBytes(candidate.bytes);
    return !unlessItFails(
        [&] { return runtime(candidate.bytes, candidate.inputs, model.impl().graph.outputs); });
  });
  return writeTestFolder(checks.reduceFolder, submodel, imported.options(), {}, {}, {againstOption(checks)});
}

void minimizeByCommand(const ImportedModel& imported, const VerifyOptions& checks, VerifyReport& report) {
  const CheckCommand command(checks.checkCommand);
  const auto filesOf = [&](const Submodel& submodel) {
    return testFolderOf(submodel, importSubmodel(submodel, imported.options()));
  };
  const auto runOn = [&](const Files& files) {
    writeFiles(command.candidateFolder(), files);
    return command.run();
  };
  SubmodelExtractor extractor(imported);
  const std::vector<size_t> nodes = allNodesOf(imported.model());
  if (!extractor.canCut(nodes))
    throw Error(ErrorKind::InvalidInput,
                "there is nothing to reduce: no node of the model computes an output");
  imported.progress("running the check command");
  CheckCommand::Outcome failure = runOn(filesOf(extractor.cut(nodes)));
  report.checkStatus = failure.status;
  if (failure.status == 0) return;

  size_t tried = 0;
  bool anyDiffered = false;
  const Submodel submodel = shrink(imported, {}, [&](const Submodel& candidate) {
    const std::optional<Files> files = unlessItFails([&] { return filesOf(candidate); });
    if (!files) return false;
    ++tried;
    CheckCommand::Outcome outcome = runOn(*files);
    // Another status is another fault, such as an engine that cannot load this candidate.
    if (outcome.status != failure.status) {
      anyDiffered = true;
      return false;
    }
    failure = std::move(outcome);
    return true;
  });
  if (tried > 0 && !anyDiffered)
    report.warnings.emplace_back(
        "the check command failed on every candidate: see in check.log whether the command itself is at "
        "fault");
  report.reduced = writeReduction(checks.reduceFolder, submodel, importSubmodel(submodel, imported.options()),
                                  {{"check.log", failure.output}}, [&](const std::string& where) {
                                    return std::format("sh -c {0} sh {1}/model.onnx {1}",
                                                       shellWord(command.script()), where);
                                  });
}

}  // namespace warpweld::verifier
