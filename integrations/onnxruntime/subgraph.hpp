#pragma once

#include <mutex>
#include <optional>

#include <warpweld/program.hpp>

#include "integrations/onnxruntime/ort.hpp"

namespace warpweld::provider {

/// The nodes that ONNX Runtime has fused into one, as a program. Several threads may run it at once.
class Subgraph : public OrtNodeComputeInfo {
 public:
  /// `bytes` is a `.ww` file, or an ONNX model, which is compiled now if its shapes are known.
  Subgraph(Ort::ConstNode fused, std::string_view bytes, const CompileOptions& options);

  /// The bytes to make this subgraph from in a later session: a `.ww` file, if the shapes allow one.
  std::string save() const;

 private:
  void run(OrtKernelContext* context);
  const Program& programFor(const NamedTensors& inputs);

  CompileOptions options_;
  std::optional<Model> model_;
  Program program_;
  /// For inputs that depart from the shapes that ONNX Runtime inferred. A model's own hints can mislead it.
  std::optional<Program> unshaped_;
  std::mutex mutex_;
  /// The position among the fused node's inputs or outputs of each of the program's.
  std::vector<size_t> inputSlots_;
  std::vector<size_t> outputSlots_;
};

}  // namespace warpweld::provider
