#pragma once

#include <filesystem>

#include <warpweld/model.hpp>
#include <warpweld/options.hpp>

#include "integrations/onnxruntime/ort.hpp"

namespace warpweld::provider {

/// What a session's options ask of the provider.
struct Settings {
  CompileOptions compile;
  /// Whether the session writes an EPContext model, whether that holds the programs, and its path if known.
  bool savesContext = false;
  bool embedsContext = false;
  std::filesystem::path contextPath;
};

/// Throws for a provider option that is unknown or malformed.
Settings settingsOf(const OrtSessionOptions& session, const OrtLogger* logger);

/// An error message if the options name an input, a dimension or a node that the main graph lacks.
std::string unknownNameIn(const CompileOptions& options, Ort::ConstGraph graph);

/// The options for one subgraph, without the inputs, dimensions and nodes of other subgraphs.
CompileOptions optionsFor(const Model& subgraph, CompileOptions options);

}  // namespace warpweld::provider
