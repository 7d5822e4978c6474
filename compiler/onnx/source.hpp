#pragma once

// An ONNX model as plain data, so that only the reader and the writer see protobuf.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include <warpweld/model.hpp>

#include "compiler/onnx/narrow_types.hpp"

namespace warpweld::importer {

struct GraphDef;

/// In a function's body: the value of the caller's attribute `name`.
struct AttributeReference {
  std::string name;
};

using Attribute =
    std::variant<int64_t, double, std::string, Tensor, Shape, std::vector<double>, std::vector<std::string>,
                 std::shared_ptr<const GraphDef>, AttributeReference, PackedTensor>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  /// The file's name for the node, or else its first output's. It is the location of the node's ops.
  std::string name;
  /// Empty for ONNX's own operators.
  std::string domain;
  /// The opset that the file imports for `domain`, unless that is ONNX's own.
  int64_t domainVersion = 1;
  std::string type;
  /// Chooses among the model's functions of one name.
  std::string overload;
  /// An empty name stands for an omitted optional input or output.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  /// Why the node cannot be compiled, such as an unknown attribute. Empty if the reader found nothing wrong.
  std::string problem;
};

struct NarrowValue {
  const NarrowType* type = nullptr;
  /// Only for an initializer.
  Shape shape;
};

struct GraphDef {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// In topological order.
  std::vector<NodeDef> nodes;
  /// One of a narrow type is held as its packed bytes, and is also listed in `narrow`.
  std::map<std::string, Tensor> initializers;
  /// The inputs, outputs and initializers of narrow types.
  std::map<std::string, NarrowValue> narrow;
  /// The types and shapes that the file states.
  std::unordered_map<std::string, ValueInfo> declared;
};

struct FunctionDef {
  /// The `domain`, `type` and `overload` of the nodes that call it.
  NodeDef caller;
  GraphDef body;
  Attributes defaults;
  int64_t opset = 0;
};

/// "Conv", or "com.example.Warp" in another domain.
inline std::string operatorName(const NodeDef& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

/// The key of the model's function that the node calls, if there is one.
inline std::string functionName(const NodeDef& node) {
  return node.overload.empty() ? operatorName(node) : operatorName(node) + ":" + node.overload;
}

/// Such as `node "stem" (Conv)`.
inline std::string describe(const NodeDef& node) {
  return "node \"" + node.name + "\" (" + operatorName(node) + ")";
}

/// Such as `the text "last"`.
std::string describeAttribute(const Attribute& attribute);

/// The bodies of an If, a Loop or a Scan.
std::vector<const GraphDef*> subgraphsOf(const NodeDef& node);

/// The names that the node reads: its inputs, and what its subgraphs take from around them.
std::vector<std::string> valuesReadBy(const NodeDef& node);

/// Visits the nodes of the model's graph, of its functions, and of their subgraphs.
void forEachNode(const Model::Impl& model, const std::function<void(const NodeDef&)>& visit);

/// Sorts the nodes topologically, keeping an order that is valid. Throws for a cycle or a name defined twice.
void sortNodes(GraphDef& graph);

}  // namespace warpweld::importer

struct warpweld::Model::Impl {
  /// The file's path, or "the model", for messages.
  std::string source;
  Metadata metadata;
  /// The version of ONNX's own operators.
  int64_t opset = 0;
  importer::GraphDef graph;
  /// By `functionName`.
  std::map<std::string, importer::FunctionDef> functions;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// A line for each input, output or initializer of a kind that Warpweld lacks.
  std::vector<std::string> problems;
  /// The absolute paths of the model's file and its external data, which nothing that is written may replace.
  std::vector<std::filesystem::path> files;
};
