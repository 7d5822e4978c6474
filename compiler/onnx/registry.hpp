#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

/// The positions of an operator's inputs that are not ordinary run-time data.
struct InputUses {
  /// Inputs whose elements are needed at compile time, such as Reshape's shape.
  std::vector<size_t> constant;
  /// Inputs of which only the type and shape matter, such as Shape's.
  std::vector<size_t> shapeOnly;
  /// Inputs that are better known at compile time but need not be, such as TopK's k. If one is an input of
  /// the model, the model is compiled for each of its values.
  std::vector<size_t> bestKnown;
};

/// What a node may have, for an operator of which the ONNX library has no schema.
struct OperatorSignature {
  size_t mostInputs = 0;
  std::vector<std::string> attributes;
};

inline constexpr size_t anyNumber = SIZE_MAX;

/// How one ONNX operator is translated into graph IR.
struct Operator {
  /// Returns the node's outputs. If this is empty, ONNX's own function body is imported.
  std::function<Items(const Node&)> import;
  InputUses inputs;
  std::optional<OperatorSignature> signature;
  /// Plug-ins are found by their name alone, as TensorRT finds them, since scripts put them in any domain.
  bool isPlugin = false;

  /// Sets the signature. `attributes` are separated by spaces.
  void takes(size_t mostInputs, std::string_view attributes = {});
};

/// The ONNX operators that Warpweld knows.
class Registry {
 public:
  static const Registry& get();

  /// By `operatorName`. Null if there is none.
  const Operator* find(const std::string& name) const;
  const Operator* find(const NodeDef& node) const;
  const std::map<std::string, Operator>& operators() const { return operators_; }

  Operator& add(const std::string& name, Value (*import)(const Node&), InputUses inputs = {});
  Operator& add(const std::string& name, Values (*import)(const Node&), InputUses inputs = {});
  Operator& add(const std::string& name, Items (*import)(const Node&), InputUses inputs = {});
  /// An operator with one input and no attributes.
  Operator& add(const std::string& name, Value (*import)(Value));
  /// An operator that is a formula in its first input. f16 and bf16 are computed in f32, and rounded once.
  Operator& addFormula(const std::string& name, Value (*formula)(const Node&, Value));
  Operator& addFormula(const std::string& name, Value (*formula)(Value));
  /// An operator that is imported by inlining ONNX's own function body. f16 and bf16 are computed in f32.
  void addFunctionBody(const std::string& name, InputUses inputs = {});

 private:
  Operator& define(const std::string& name, Operator known);

  /// The domain that operators are being added to, with a dot after it, and whether they are plug-ins.
  std::string prefix_;
  bool addsPlugins_ = false;
  std::map<std::string, Operator> operators_;
};

// One for each file in operators/.
void addActivations(Registry& registry);
void addArithmetic(Registry& registry);
void addAttention(Registry& registry);
void addControlFlow(Registry& registry);
void addConvolutions(Registry& registry);
void addCasts(Registry& registry);
void addEarlyOperators(Registry& registry);
void addEinsum(Registry& registry);
void addIndexing(Registry& registry);
void addMatrixProducts(Registry& registry);
void addNormalizations(Registry& registry);
void addOrdering(Registry& registry);
void addPacking(Registry& registry);
void addPools(Registry& registry);
void addQuantization(Registry& registry);
void addRandom(Registry& registry);
void addRecurrent(Registry& registry);
void addReductions(Registry& registry);
void addRegions(Registry& registry);
void addSamplers(Registry& registry);
void addScatters(Registry& registry);
void addSequences(Registry& registry);
void addSignals(Registry& registry);
void addSources(Registry& registry);
void addStateful(Registry& registry);
void addViews(Registry& registry);

// operators/microsoft/, for ONNX Runtime's domain com.microsoft.
namespace microsoft {
void addAttention(Registry& registry);
void addBlockQuantized(Registry& registry);
void addFused(Registry& registry);
void addNormalizations(Registry& registry);
void addPositions(Registry& registry);
void addQuantized(Registry& registry);
void addTensorOperators(Registry& registry);
}  // namespace microsoft

// operators/plugins/, for those of MMCV, MMDeploy and TensorRT.
namespace plugins {
void addSamplers(Registry& registry);
void addSuppression(Registry& registry);
}  // namespace plugins

}  // namespace warpweld::importer
