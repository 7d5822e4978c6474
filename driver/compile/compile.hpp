#pragma once

#include <warpweld/compile.hpp>

#include "compiler/onnx/importer.hpp"
#include "runtime/plan/executable.hpp"
#include "runtime/plan/signature.hpp"

namespace warpweld::pipeline {

/// Throws for options that make no sense together.
void checkOptions(const CompileOptions& options);

/// Throws if `model` has nodes that Warpweld cannot compile, and lists them all.
void refuseIfUnsupported(const Model& model);

/// The signature of the shapes that the model and the options give, if they give all.
DeclaredSignature declaredSignatureOf(const Model& model, const CompileOptions& options);

/// The signature of `inputs`. Throws if they do not fit the model.
Signature signatureFor(const Model& model, const NamedTensors& inputs);

/// The shapes, strides and values to import `model` with for `signature`.
importer::Specialization specialize(const Model& model, const Signature& signature,
                                    const CompileOptions& options);

/// The shapes, strides and values to import `model` with for `inputs`. Throws if they do not fit the model.
importer::Specialization specializeFor(const Model& model, const NamedTensors& inputs,
                                       const CompileOptions& options);

/// Loads a plan on its device. Throws if this machine cannot run it.
std::unique_ptr<Executable> load(std::shared_ptr<const Plan> plan, const CompileOptions& options);

}  // namespace warpweld::pipeline
