#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "compiler/onnx/item.hpp"
#include "compiler/onnx/source.hpp"

namespace warpweld::importer {

/// The graph or function body that a node is imported in: an operator's interface to the importer.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual Graph& graph() = 0;
  virtual int64_t opset() const = 0;
  virtual const Model::Impl& model() const = 0;
  /// The type and shape that the file declares for the value `name`, or null.
  virtual const ValueInfo* declared(const std::string& name) const = 0;
  virtual void warn(const std::string& message) = 0;
  /// Imports a subgraph, which sees the values around it, and returns its outputs. A loop gives the number of
  /// its `turn`, as an int64.
  virtual Items inlineGraph(const GraphDef& graph, const Items& inputs, Value turn) = 0;
  /// Imports a node that is not in the model, with the meaning that it has in the newest opset.
  virtual Items inlineOperator(const NodeDef& node, const Items& inputs) = 0;
  /// The key of a random node's stream of numbers. It differs from node to node, and from turn to turn.
  virtual Value randomKey(const NodeDef& node) = 0;
};

/// An ONNX node with its imported inputs: the argument of every operator's function. Asking for a missing
/// input or attribute throws an Error.
class Node {
 public:
  Node(const NodeDef& definition, Items inputs, Scope& scope)
      : definition_(definition), inputs_(std::move(inputs)), scope_(scope) {}

  Scope& scope() const { return scope_; }
  Graph& graph() const { return scope_.graph(); }
  int64_t opset() const { return scope_.opset(); }
  const NodeDef& definition() const { return definition_; }

  bool has(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Value input(size_t index) const { return item(index).tensor(); }
  /// As above, but throws unless the input has `rank` axes.
  Value input(size_t index, int64_t rank) const;
  /// The input, or no value if it is omitted.
  Value optional(size_t index) const { return has(index) ? input(index) : Value(); }
  /// All of a variadic operator's inputs: at least one.
  Values inputs() const;

  const Item& item(size_t index) const;
  /// All inputs, with an empty Item for each omitted one.
  const Items& items() const { return inputs_; }
  /// All inputs. Throws if there are none, or if one is omitted.
  const Items& givenItems() const;

  /// The elements of an input that the operator registers as constant. Integers from the data are pinned.
  Shape integers(size_t index) const;
  std::vector<double> numbers(size_t index) const;
  int64_t integer(size_t index) const;
  double number(size_t index) const;
  /// A list that was the attribute `name` in early opsets, and is now the input `index`.
  std::optional<Shape> integers(std::string_view name, size_t index) const;

  /// As `integers`, for a size or a position, which may be symbolic.
  Extents extents(size_t index) const;
  Extent extent(size_t index) const;
  std::optional<Extents> extents(std::string_view name, size_t index) const;

  size_t outputCount() const { return definition_.outputs.size(); }
  bool wants(size_t output) const { return output < outputCount() && !definition_.outputs[output].empty(); }

  bool hasAttr(std::string_view name) const { return definition_.attributes.contains(name); }
  /// `T` is one of Attribute's alternatives. An integer serves as a float.
  template <typename T>
  T attr(std::string_view name) const;
  template <typename T>
  T attr(std::string_view name, T otherwise) const {
    return hasAttr(name) ? attr<T>(name) : std::move(otherwise);
  }
  int64_t attr(std::string_view name, int otherwise) const { return attr<int64_t>(name, otherwise); }
  const GraphDef& subgraph(std::string_view name) const {
    return *attr<std::shared_ptr<const GraphDef>>(name);
  }
  bool flag(std::string_view name, bool otherwise = false) const {
    return attr(name, otherwise ? 1 : 0) != 0;
  }

  /// Maps the string attribute `name` to its value in `choices`. The first choice is the default, and an
  /// unlisted string throws.
  template <typename T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::vector<std::string_view> names;
    for (const auto& entry : choices) names.push_back(entry.first);
    return std::data(choices)[choose(name, names)].second;
  }

  /// Applies one of ONNX's own operators, and returns its first output. An empty Item is an omitted input.
  Value call(const std::string& type, const Items& inputs, Attributes attributes = {}) const {
    return callAll(type, inputs, std::move(attributes)).front().tensor();
  }
  Items callAll(const std::string& type, const Items& inputs, Attributes attributes = {}) const;
  /// As `call`, with this node's attributes.
  Value as(const std::string& type, const Items& inputs) const {
    return call(type, inputs, definition_.attributes);
  }

  void warn(const std::string& message) const { scope_.warn(describe(definition_) + ": " + message); }

 private:
  size_t choose(std::string_view name, std::span<const std::string_view> names) const;
  [[noreturn]] void refuseVariable(size_t index) const;
  void requireOneNumber(size_t index) const;

  const NodeDef& definition_;
  Items inputs_;
  Scope& scope_;
};

}  // namespace warpweld::importer
