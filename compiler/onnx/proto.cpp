#include "compiler/onnx/proto.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <llvm/Support/SaveAndRestore.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <format>
#include <fstream>
#include <unordered_set>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/proto_writer.hpp"
#include "compiler/onnx/signatures.hpp"
#include "compiler/onnx/tensor_proto.hpp"
#include "runtime/tensor/mapped_file.hpp"

namespace warpweld::importer {
namespace {

using AttributeProto = onnx::AttributeProto;

/// From this version of the format on, an initializer that is also an input may be replaced.
constexpr int64_t firstVersionWithDefaults = 4;

std::string domainOf(const std::string& written) { return written == "ai.onnx" ? "" : written; }

/// The version of each domain. ONNX's own has the empty name.
using Opsets = std::map<std::string, int64_t>;

/// The opsets that a model or a function imports, over those `around` it.
Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports, Opsets around) {
  for (const auto& opset : llvm::reverse(imports)) around[domainOf(opset.domain())] = opset.version();
  return around;
}

/// Runs `read`, and prefixes any error with `subject`. An Unsupported error is added to `problems`, and any
/// other is rethrown.
void reading(const std::string& subject, std::vector<std::string>& problems,
             const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    const std::string message = subject + ": " + error.what();
    if (error.kind() != ErrorKind::Unsupported) throw Error(error.kind(), message);
    problems.push_back(message);
  }
}

const NarrowType* narrowTypeOf(const onnx::ValueInfoProto& proto) {
  return narrowTypeFromOnnx(proto.type().tensor_type().elem_type());
}

/// A type that is not stated is left as float32. A narrow one is given as the type of its codes.
ValueInfo readValueInfo(const onnx::ValueInfoProto& proto) {
  ValueInfo info{.name = proto.name(), .hasShape = proto.type().tensor_type().has_shape()};
  if (proto.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) return info;
  if (!proto.type().has_tensor_type()) {
    unsupported("sequences, maps, optionals and sparse tensors are not supported");
  }
  const auto& tensor = proto.type().tensor_type();
  if (const NarrowType* narrow = narrowTypeOf(proto)) {
    info.type = narrow->codeType();
  } else if (tensor.elem_type() != 0) {
    info.type = dataTypeFromOnnx(tensor.elem_type());
  }
  for (const auto& dim : tensor.shape().dim()) {
    info.shape.push_back(
        {dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1, dim.dim_param()});
  }
  return info;
}

/// Converts protobuf graphs and functions to GraphDef and FunctionDef. Tensor data is moved out of the
/// messages, so that weights are never held twice.
class Reader {
 public:
  Reader(Opsets opsets, ExternalData& external, std::vector<std::string>& problems)
      : opsets_(std::move(opsets)), external_(external), problems_(problems) {}

  GraphDef readGraph(onnx::GraphProto& proto) {
    GraphDef graph;
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > maxNesting) invalid(std::format("subgraphs nest more than {} deep", maxNesting));
    for (const auto& input : proto.input()) graph.inputs.push_back(input.name());
    for (const auto& output : proto.output()) graph.outputs.push_back(output.name());
    for (const auto* list : {&proto.input(), &proto.output()}) {
      for (const auto& value : *list) {
        if (const NarrowType* type = narrowTypeOf(value)) graph.narrow[value.name()].type = type;
      }
    }
    for (auto& tensor : *proto.mutable_initializer()) readInitializer(tensor.name(), tensor, graph);
    for (auto& tensor : *proto.mutable_sparse_initializer())
      readInitializer(tensor.values().name(), tensor, graph);
    for (const auto* list : {&proto.output(), &proto.value_info()}) {
      for (const auto& value : *list) {
        const auto& type = value.type().tensor_type();
        // These are only hints, so one that cannot be read is passed over.
        std::vector<std::string> ignored;
        if (!type.has_shape() || narrowTypeOf(value) != nullptr ||
            !onnx::TensorProto::DataType_IsValid(type.elem_type()))
          continue;
        reading(value.name(), ignored, [&] { graph.declared.emplace(value.name(), readValueInfo(value)); });
      }
    }
    for (auto& node : *proto.mutable_node()) graph.nodes.push_back(readNode(node));
    sortNodes(graph);
    return graph;
  }

  FunctionDef readFunction(onnx::FunctionProto& proto) const {
    Reader inner(opsetsOf(proto.opset_import(), opsets_), external_, problems_);
    FunctionDef function{
        .caller = {.domain = domainOf(proto.domain()), .type = proto.name(), .overload = proto.overload()},
        .opset = inner.opsets_.at("")};
    function.body.inputs.assign(proto.input().begin(), proto.input().end());
    function.body.outputs.assign(proto.output().begin(), proto.output().end());
    for (auto& attribute : *proto.mutable_attribute_proto()) {
      function.defaults[attribute.name()] = inner.readAttribute(attribute);
    }
    for (auto& node : *proto.mutable_node()) function.body.nodes.push_back(inner.readNode(node));
    sortNodes(function.body);
    return function;
  }

 private:
  template <typename TensorProto>
  void readInitializer(const std::string& name, TensorProto& proto, GraphDef& graph) {
    if (graph.initializers.contains(name))
      invalid(std::format("it has two initializers called \"{}\"", name));
    // An initializer of an unsupported type stays as an undefined tensor.
    Tensor& tensor = graph.initializers[name];
    graph.narrow.erase(name);
    reading(std::format("initializer \"{}\"", name), problems_, [&] {
      Attribute value = readTensor(proto);
      if (const auto* packed = std::get_if<PackedTensor>(&value)) {
        graph.narrow[name] = {.type = packed->type, .shape = packed->shape};
        tensor = packed->bytes;
      } else {
        tensor = std::get<Tensor>(std::move(value));
      }
    });
  }

  Attribute readTensor(onnx::SparseTensorProto& proto) { return takeTensor(proto, external_); }

  Attribute readTensor(onnx::TensorProto& proto) {
    if (const NarrowType* type = narrowTypeFromOnnx(proto.data_type()))
      return takePacked(proto, *type, external_);
    return takeTensor(proto, external_);
  }

  NodeDef readNode(onnx::NodeProto& proto) {
    NodeDef node{.name = proto.name(),
                 .domain = domainOf(proto.domain()),
                 .type = proto.op_type(),
                 .overload = proto.overload(),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()}};
    if (const auto imported = opsets_.find(node.domain); imported != opsets_.end())
      node.domainVersion = imported->second;
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    for (auto& attribute : *proto.mutable_attribute()) {
      try {
        if (node.attributes.contains(attribute.name())) invalid("it is given twice");
        node.attributes[attribute.name()] = readAttribute(attribute);
      } catch (const Error& error) {
        node.problem = std::format("attribute \"{}\": {}", attribute.name(), error.what());
        if (error.kind() != ErrorKind::Unsupported) invalid(describe(node) + ": " + node.problem);
      }
    }
    if (node.problem.empty()) node.problem = checkSignature(node, opsets_.at(""));
    return node;
  }

  Attribute readAttribute(AttributeProto& proto) {
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (proto.type()) {
      case AttributeProto::INT: return proto.i();
      case AttributeProto::FLOAT: return static_cast<double>(proto.f());
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return readTensor(*proto.mutable_t());
      case AttributeProto::SPARSE_TENSOR: return readTensor(*proto.mutable_sparse_tensor());
      case AttributeProto::INTS: return Shape(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case AttributeProto::GRAPH: return std::make_shared<const GraphDef>(readGraph(*proto.mutable_g()));
      default: unsupported("its kind of value is not supported");
    }
  }

  Opsets opsets_;
  ExternalData& external_;
  std::vector<std::string>& problems_;
  /// The nesting of the graph being read, which is 0 for the main graph.
  int depth_ = -1;
};

void readInputs(const onnx::ModelProto& proto, Model::Impl& model) {
  std::unordered_set<std::string> seen;
  for (const auto& input : proto.graph().input()) {
    if (!seen.insert(input.name()).second)
      invalid(std::format("it has two inputs called \"{}\"", input.name()));
    const auto initializer = model.graph.initializers.find(input.name());
    const bool hasDefault = initializer != model.graph.initializers.end();
    if (hasDefault && proto.ir_version() < firstVersionWithDefaults) continue;
    ValueInfo& info = model.inputs.emplace_back(ValueInfo{.name = input.name(), .hasShape = false});
    reading(std::format("input \"{}\"", input.name()), model.problems, [&] {
      info = readValueInfo(input);
      if (!hasDefault && input.type().tensor_type().elem_type() == 0) invalid("it has no type");
    });
    info.hasDefault = hasDefault;
    if (hasDefault && !model.graph.narrow.contains(input.name())) info.type = initializer->second.type();
  }
}

void checkDefined(const GraphDef& graph) {
  std::unordered_set<std::string> defined(graph.inputs.begin(), graph.inputs.end());
  for (const auto& [name, value] : graph.initializers) defined.insert(name);
  for (const NodeDef& node : graph.nodes) {
    for (const std::string& name : valuesReadBy(node)) {
      if (!defined.contains(name))
        invalid(std::format("{} reads \"{}\", which nothing defines", describe(node), name));
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  if (graph.outputs.empty()) invalid("the graph has no outputs");
  for (const std::string& name : graph.outputs) {
    if (name.empty() || !defined.contains(name))
      invalid(std::format("nothing defines the output \"{}\"", name));
  }
}

Metadata metadataOf(const onnx::ModelProto& proto) {
  Metadata metadata{.producer = proto.producer_name(),
                    .producerVersion = proto.producer_version(),
                    .domain = proto.domain(),
                    .version = proto.model_version(),
                    .description = proto.doc_string(),
                    .graphName = proto.graph().name(),
                    .graphDescription = proto.graph().doc_string()};
  for (const auto& entry : proto.metadata_props()) metadata.properties[entry.key()] = entry.value();
  return metadata;
}

void readModel(onnx::ModelProto& proto, ExternalData& external, Model::Impl& model) {
  model.metadata = metadataOf(proto);
  // Before version 3 of the format there were no opsets. A later file that lacks them was cut after its
  // graph.
  if (proto.opset_import().empty() && proto.ir_version() >= 3)
    invalid("it names no opset, and may be cut short");
  const Opsets opsets = opsetsOf(proto.opset_import(), {{"", 1}});
  model.opset = opsets.at("");
  if (model.opset > newestOpset) {
    model.problems.push_back(std::format("opset {}: the newest supported is {}: export the model with that",
                                         model.opset, newestOpset));
  }
  Reader reader(opsets, external, model.problems);
  model.graph = reader.readGraph(*proto.mutable_graph());
  for (auto& function : *proto.mutable_functions()) {
    FunctionDef definition = reader.readFunction(function);
    const std::string name = functionName(definition.caller);
    if (!model.functions.emplace(name, std::move(definition)).second)
      invalid(std::format("it has two functions called \"{}\"", name));
  }
  checkDefined(model.graph);
  readInputs(proto, model);
  for (const auto& output : proto.graph().output()) {
    ValueInfo& info = model.outputs.emplace_back(ValueInfo{.name = output.name(), .hasShape = false});
    reading(std::format("output \"{}\"", output.name()), model.problems,
            [&] { info = readValueInfo(output); });
  }
}

std::string sourceName(const std::optional<std::filesystem::path>& path) {
  return path ? path->string() : "the model";
}

/// A model keeps its weights beside the packed ones that kernels read, in order to compile other variants. On
/// disk they take no memory meanwhile.
void moveWeightsToDisk(GraphDef& graph) {
  std::vector<Tensor*> weights;
  for (auto& [name, tensor] : graph.initializers) weights.push_back(&tensor);
  for (NodeDef& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute)) weights.push_back(tensor);
    }
  }
  moveToDisk(weights);
}

Model::Impl readModel(onnx::ModelProto& proto, const std::optional<std::filesystem::path>& path) {
  Model::Impl model{.source = sourceName(path)};
  if (!proto.has_graph()) invalid(model.source + " is not an ONNX model, or is cut short: it has no graph");
  ExternalData external(path);

  reading(model.source, model.problems, [&] { readModel(proto, external, model); });
  model.files = external.files();
  moveWeightsToDisk(model.graph);
  return model;
}

/// Parses with a raised recursion limit. Protobuf's default would not allow `maxNesting` subgraphs, each of
/// which takes three levels of messages.
bool parse(google::protobuf::io::ZeroCopyInputStream&& stream, onnx::ModelProto& proto) {
  google::protobuf::io::CodedInputStream input(&stream);
  input.SetRecursionLimit(8 * maxNesting);
  return proto.ParseFromCodedStream(&input) && input.ConsumedEntireMessage();
}

bool parse(std::string_view bytes, onnx::ModelProto& proto) {
  return bytes.size() <= maxMessageBytes &&
         parse(google::protobuf::io::ArrayInputStream(bytes.data(), static_cast<int>(bytes.size())), proto);
}

/// Throws for text that nests too deep, since ONNX's text parser recurses with no limit of its own.
void checkNesting(std::string_view text, const std::string& source) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '#') i = std::min(text.find('\n', i), text.size() - 1);
    if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) {
        if (text[i] == '\\') ++i;
      }
    } else if (text[i] == '(' || text[i] == '{') {
      // The 2 allows for the main graph's braces and a node's parentheses.
      if (++depth > maxNesting + 2) invalid(std::format("{} nests more than {} deep", source, maxNesting));
    } else if (text[i] == ')' || text[i] == '}') {
      --depth;
    }
  }
}

}  // namespace

Model::Impl readBinaryFile(const std::filesystem::path& path) {
  onnx::ModelProto proto;
  std::ifstream file(path, std::ios::binary);
  if (!parse(google::protobuf::io::IstreamInputStream(&file), proto))
    invalid(path.string() + " is not an ONNX model, or is cut short");
  return readModel(proto, path);
}

Model::Impl readBinary(std::string_view bytes) {
  onnx::ModelProto proto;
  if (!parse(bytes, proto)) {
    invalid("the model is not an ONNX model, or is cut short");
  }
  return readModel(proto, std::nullopt);
}

Model::Impl readText(std::string_view text, const std::optional<std::filesystem::path>& path) {
  checkNesting(text, sourceName(path));
  const std::string terminated(text);
  onnx::ModelProto proto;
  std::string problem;
  try {
    onnx::OnnxParser parser(terminated.c_str());
    problem = parser.Parse(proto).ErrorMessage();
  } catch (const std::logic_error&) {
    problem = "a number cannot be read, or is out of range";
  }
  if (!problem.empty()) invalid(std::format("{} is not valid ONNX text: {}", sourceName(path), problem));
  // A header is tedious in a short model that someone types.
  if (!proto.has_ir_version()) proto.set_ir_version(onnx::IR_VERSION);
  if (proto.opset_import().empty())
    proto.add_opset_import()->set_version(
        onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second);
  return readModel(proto, path);
}

FunctionDef standardFunction(const NodeDef& node, std::span<const std::optional<ValueInfo>> inputs,
                             int64_t opset) {
  const onnx::OpSchema& schema =
      *onnx::OpSchemaRegistry::Schema(node.type, static_cast<int>(std::min(opset, newestOpset)));
  onnx::NodeProto call;
  writeNode(node, call);
  std::vector<onnx::TypeProto> types;
  for (const std::optional<ValueInfo>& input : inputs) {
    onnx::ValueInfoProto value;
    if (input) writeValueInfo(*input, value);
    types.push_back(value.type());
  }
  onnx::FunctionProto body;
  try {
    schema.Verify(call);
    if (schema.HasContextDependentFunction()) {
      schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), body);
    } else if (const onnx::FunctionProto* fixed = schema.GetFunction()) {
      body = *fixed;
    }
  } catch (const std::exception& error) {
    invalid(error.what());
  }
  if (body.node().empty()) invalid("ONNX does not define it for these attributes and types");
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  }
  ExternalData none;
  std::vector<std::string> problems;
  return Reader({{"", opset}}, none, problems).readFunction(body);
}

}  // namespace warpweld::importer
