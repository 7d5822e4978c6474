#include "driver/compile/compile.hpp"

#include <llvm/ADT/StringExtras.h>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/source.hpp"
#include "driver/compile/dump/text.hpp"
#include "driver/compile/model_compiler.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/device.hpp"
#include "runtime/program/program.hpp"

namespace warpweld {
namespace {

bool isGpu(Target target) { return target == Target::Cuda || target == Target::Hip; }

/// The extra outputs that are not outputs already, each once.
std::vector<std::string> newOutputs(const Model& model, const CompileOptions& options) {
  std::set<std::string> seen;
  for (const ValueInfo& output : model.outputs()) seen.insert(output.name);
  std::vector<std::string> names;
  for (const std::string& name : options.extraOutputs) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

/// A program with no code yet, but that for `dimRanges`.
Program newProgram(const Model& model, const CompileOptions& options,
                   const std::shared_ptr<const NamedTensors>& examples = nullptr) {
  pipeline::checkOptions(options);
  ProgramSource source{.inputs = model.inputs(),
                       .outputs = model.outputs(),
                       .extents = {options.shapes, options.dims},
                       .preparedOnly = options.preparedOnly,
                       .device = deviceOf(options.target, options.device),
                       .parallelism = {options.threads, options.spin},
                       .identity = {model.metadata(),
                                    options.target,
                                    options.emulate,
                                    {std::make_shared<Model>(model), &model.impl()},
                                    model.impl().files}};
  for (std::string& name : newOutputs(model, options))
    source.outputs.push_back({.name = std::move(name), .hasShape = false});
  const auto compiler = std::make_shared<pipeline::ModelCompiler>(model, options, examples);
  if (!options.dimRanges.empty()) {
    pipeline::refuseIfUnsupported(model);
    const DefaultFloatMode floatMode;
    source.ranged = compiler->compileRanges();
  }
  source.compiler = std::bind_front(&pipeline::ModelCompiler::compile, compiler);
  return makeProgram(std::move(source));
}

}  // namespace

void pipeline::refuseIfUnsupported(const Model& model) {
  const std::vector<std::string> unsupported = model.unsupported();
  if (unsupported.empty()) return;
  throw Error(ErrorKind::Unsupported,
              "the model has nodes that Warpweld cannot compile:\n  " + llvm::join(unsupported, "\n  "));
}

void pipeline::checkOptions(const CompileOptions& options) {
  if (options.threads < 0)
    throw Error(ErrorKind::InvalidInput, std::format("the number of threads cannot be {}", options.threads));
  if (options.emulate && !isGpu(options.target))
    throw Error(ErrorKind::InvalidInput, "only the cuda and hip targets can be emulated");
  if (options.device != 0 && !isGpu(options.target))
    throw Error(ErrorKind::InvalidInput, "only the cuda and hip targets have devices to choose from");
}

DeclaredSignature pipeline::declaredSignatureOf(const Model& model, const CompileOptions& options) {
  return declaredSignature(Binder(model.inputs(), "input"), {options.shapes, options.dims});
}

Signature pipeline::signatureFor(const Model& model, const NamedTensors& inputs) {
  Bound bound;
  Binder(model.inputs(), "input").bind(inputs, bound);
  return signatureOf(model.inputs(), bound);
}

importer::Specialization pipeline::specialize(const Model& model, const Signature& signature,
                                              const CompileOptions& options) {
  importer::Specialization specialization{.extraOutputs = newOutputs(model, options)};
  for (const auto& [input, form] : llvm::zip_equal(model.inputs(), signature)) {
    if (form.given) specialization.inputs.push_back({input.name, form.shape, form.strides, form.value});
  }
  return specialization;
}

importer::Specialization pipeline::specializeFor(const Model& model, const NamedTensors& inputs,
                                                 const CompileOptions& options) {
  return specialize(model, signatureFor(model, inputs), options);
}

std::unique_ptr<Executable> pipeline::load(std::shared_ptr<const Plan> plan, const CompileOptions& options) {
  if (plan->target != Target::Cpu) return loadOnGpu(std::move(plan), options.device);
  return loadOnCpu(std::move(plan), options.threads, options.spin);
}

Program compile(const Model& model, const CompileOptions& options) {
  Program program = newProgram(model, options);
  if (pipeline::declaredSignatureOf(model, options).signature) {
    program.prepareShapes();
  } else {
    pipeline::refuseIfUnsupported(model);
  }
  return program;
}

Program compile(const Model& model, const CompileOptions& options, const NamedTensors& examples) {
  const auto lent = std::make_shared<const NamedTensors>(examples);
  Program program = newProgram(model, options, lent);
  // The examples decide the shapes, but a misspelt name in the options is still an error.
  pipeline::declaredSignatureOf(model, options);
  program.prepare(examples);
  return program;
}

std::string importedIr(const Model& model, const CompileOptions& options) {
  const DeclaredSignature declared = pipeline::declaredSignatureOf(model, options);
  if (!declared.signature) {
    pipeline::refuseIfUnsupported(model);
    throw Error(ErrorKind::InvalidInput, declared.whyOpen);
  }
  const DefaultFloatMode floatMode;
  const auto context = ww::createContext();
  importer::ImportedGraph graph = unlessStopped([&] {
    return importer::importModel(model, pipeline::specialize(model, *declared.signature, options), *context);
  });
  return pipeline::dump::textOf(*graph.module);
}

}  // namespace warpweld
