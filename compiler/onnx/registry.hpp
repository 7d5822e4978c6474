#pragma once

#include <functional>
#include <map>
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

/// How one ONNX operator is translated into graph IR.
struct Operator {
  /// Returns the node's outputs. If this is empty, ONNX's own function body is imported.
  std::function<Items(const Node&)> import;
  InputUses inputs;
};

/// The ONNX operators that Warpweld knows.
class Registry {
 public:
  static const Registry& get();

  const Operator* find(const std::string& name) const;
  const std::map<std::string, Operator>& operators() const { return operators_; }

  void add(const std::string& name, Value (*import)(const Node&), InputUses inputs = {});
  void add(const std::string& name, Values (*import)(const Node&), InputUses inputs = {});
  void add(const std::string& name, Items (*import)(const Node&), InputUses inputs = {});
  /// An operator with one input and no attributes.
  void add(const std::string& name, Value (*import)(Value));
  /// An operator that is a formula in its first input. f16 and bf16 are computed in f32, and rounded once.
  void addFormula(const std::string& name, Value (*formula)(const Node&, Value));
  void addFormula(const std::string& name, Value (*formula)(Value));
  /// An operator that is imported by inlining ONNX's own function body. f16 and bf16 are computed in f32.
  void addFunctionBody(const std::string& name, InputUses inputs = {});

 private:
  std::map<std::string, Operator> operators_;
};

// One for each file in operators/.
void addActivations(Registry& registry);
void addArithmetic(Registry& registry);
void addAttention(Registry& registry);
void addControlFlow(Registry& registry);
void addConvolutions(Registry& registry);
void addEinsum(Registry& registry);
void addIndexing(Registry& registry);
void addMatrixProducts(Registry& registry);
void addNormalizations(Registry& registry);

void addOrdering(Registry& registry);
void addPools(Registry& registry);
void addQuantization(Registry& registry);
void addRecurrent(Registry& registry);
void addReductions(Registry& registry);
void addRegions(Registry& registry);
void addSamplers(Registry& registry);
void addScatters(Registry& registry);
void addSequences(Registry& registry);
void addSignals(Registry& registry);
void addSources(Registry& registry);
void addViews(Registry& registry);

}  // namespace warpweld::importer
