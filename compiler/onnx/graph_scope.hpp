#pragma once

#include <unordered_map>

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

/// What all the graphs and function bodies of one import share.
struct Session {
  const Model::Impl& model;
  Graph& graph;
  std::vector<std::string>& warnings;
  size_t nodeCount = 0;
};

/// Imports the nodes of one graph, subgraph or function body, and maps its ONNX names to their values.
class GraphScope final : public Scope {
 public:
  GraphScope(Session& session, const GraphDef& body, int64_t opset)
      : session_(session), body_(body), opset_(opset) {}

  Graph& graph() override { return session_.graph; }
  int64_t opset() const override { return opset_; }
  const Model::Impl& model() const override { return session_.model; }
  void warn(const std::string& message) override { session_.warnings.push_back(message); }
  const ValueInfo* declared(const std::string& name) const override;
  Items inlineGraph(const GraphDef& body, const Items& inputs, Value turn) override;
  Items inlineOperator(const NodeDef& node, const Items& inputs) override;
  Value randomKey(const NodeDef& node) override;

  void define(const std::string& name, Item item) { values_[name] = std::move(item); }

  /// Looks `name` up here and in the enclosing graphs. The Item is empty if the name is an omitted input, or
  /// if its node could not be imported.
  Item find(const std::string& name);

  /// Imports `node` and defines its outputs. Any Error that this throws names the node.
  void import(const NodeDef& node);

 private:
  Items apply(const NodeDef& node);
  Items applyOperator(const NodeDef& node, Items inputs);
  Items callStandardFunction(const NodeDef& node, Items inputs);
  Items call(const FunctionDef& function, const NodeDef& caller, Items inputs);
  Items importBody();
  /// Makes this the scope of something that `parent` is importing.
  void nestIn(GraphScope& parent);
  bool isDefined(const std::string& name) const;
  NodeDef withArguments(const NodeDef& node) const;

  Session& session_;
  const GraphDef& body_;
  int64_t opset_;
  /// The scope of the node that has this subgraph, or that calls this function.
  GraphScope* parent_ = nullptr;
  /// The same, but only for a subgraph, which sees the values around it.
  GraphScope* outer_ = nullptr;
  /// The caller's attributes, if this is within a function.
  const Attributes* arguments_ = nullptr;
  /// The node that is being imported.
  const NodeDef* current_ = nullptr;
  /// The number of the turn, if this is a loop's body.
  Value turn_;
  int depth_ = 0;
  std::unordered_map<std::string, Item> values_;
};

}  // namespace warpweld::importer
