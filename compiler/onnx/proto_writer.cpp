#include "compiler/onnx/proto_writer.hpp"

#include <onnx/onnx_pb.h>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/proto.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

using AttributeProto = onnx::AttributeProto;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

void writeGraph(const GraphDef& graph, onnx::GraphProto& proto);

void writeAttribute(const std::string& name, const Attribute& attribute, AttributeProto& proto) {
  proto.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&attribute)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
    proto.set_type(AttributeProto::TENSOR);
    writeTensor(*tensor, *proto.mutable_t());
  } else if (const auto* packed = std::get_if<PackedTensor>(&attribute)) {
    proto.set_type(AttributeProto::TENSOR);
    writeTensor(*packed, *proto.mutable_t());
  } else if (const auto* integers = std::get_if<Shape>(&attribute)) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<double>>(&attribute)) {
    proto.set_type(AttributeProto::FLOATS);
    for (const double value : *reals) proto.add_floats(static_cast<float>(value));
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& value : *texts) proto.add_strings(value);
  } else if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) {
    proto.set_type(AttributeProto::GRAPH);
    writeGraph(**graph, *proto.mutable_g());
    for (const std::string& input : (*graph)->inputs) proto.mutable_g()->add_input()->set_name(input);
    for (const std::string& output : (*graph)->outputs) proto.mutable_g()->add_output()->set_name(output);
  } else {
    proto.set_ref_attr_name(std::get<AttributeReference>(attribute).name);
  }
}

/// Writes everything but the graph's inputs and outputs.
void writeGraph(const GraphDef& graph, onnx::GraphProto& proto) {
  proto.set_name("graph");
  for (const NodeDef& node : graph.nodes) {
    writeNode(node, *proto.add_node());
    for (const std::string& name : node.outputs) {
      const auto declared = graph.declared.find(name);
      if (declared != graph.declared.end()) writeValueInfo(declared->second, *proto.add_value_info());
    }
  }
  for (const auto& [name, tensor] : graph.initializers) {
    auto& initializer = *proto.add_initializer();
    initializer.set_name(name);
    if (const auto narrow = graph.narrow.find(name); narrow != graph.narrow.end()) {
      writeTensor({.type = narrow->second.type, .shape = narrow->second.shape, .bytes = tensor}, initializer);
    } else {
      writeTensor(tensor, initializer);
    }
  }
}

/// Writes an input or an output of `graph`, with its narrow type if it has one.
void writePort(const GraphDef& graph, const ValueInfo& info, onnx::ValueInfoProto& proto) {
  writeValueInfo(info, proto);
  if (const auto narrow = graph.narrow.find(info.name); narrow != graph.narrow.end())
    proto.mutable_type()->mutable_tensor_type()->set_elem_type(narrow->second.type->onnxCode);
}

/// Imports `opset` for ONNX's own operators, and each other domain that the graph or a function uses.
void writeOpsets(const Model::Impl& model, int64_t opset, Opsets& opsets) {
  std::map<std::string, int64_t> versions{{"", opset}};
  const auto note = [&](const NodeDef& node) { versions.emplace(node.domain, node.domainVersion); };
  forEachNode(model, note);
  for (const auto& [name, function] : model.functions) note(function.caller);
  for (const auto& [domain, version] : versions) {
    auto& entry = *opsets.Add();
    if (!domain.empty()) entry.set_domain(domain);
    entry.set_version(version);
  }
}

void writeFunction(const FunctionDef& function, onnx::FunctionProto& proto) {
  proto.set_domain(function.caller.domain);
  proto.set_name(function.caller.type);
  if (!function.caller.overload.empty()) proto.set_overload(function.caller.overload);
  for (const std::string& input : function.body.inputs) proto.add_input(input);
  for (const std::string& output : function.body.outputs) proto.add_output(output);
  for (const auto& [key, value] : function.defaults) writeAttribute(key, value, *proto.add_attribute_proto());
  for (const NodeDef& node : function.body.nodes) writeNode(node, *proto.add_node());
}

}  // namespace

void writeNode(const NodeDef& node, onnx::NodeProto& proto) {
  proto.set_name(node.name);
  proto.set_domain(node.domain);
  proto.set_op_type(node.type);
  if (!node.overload.empty()) proto.set_overload(node.overload);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const auto& [name, attribute] : node.attributes)
    writeAttribute(name, attribute, *proto.add_attribute());
}

void writeValueInfo(const ValueInfo& info, onnx::ValueInfoProto& proto) {
  proto.set_name(info.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnxCodeOf(info.type));
  if (!info.hasShape) return;
  auto& shape = *type.mutable_shape();
  for (const Dimension& dimension : info.shape) {
    auto& dim = *shape.add_dim();
    if (dimension.extent >= 0) dim.set_dim_value(dimension.extent);
    if (dimension.extent < 0 && !dimension.name.empty()) dim.set_dim_param(dimension.name);
  }
}

std::string serializeModel(const Model::Impl& model) {
  onnx::ModelProto proto;
  proto.set_ir_version(onnx::IR_VERSION_2024_3_25);
  proto.set_producer_name(model.metadata.producer);
  writeOpsets(model, model.opset, *proto.mutable_opset_import());
  auto& graph = *proto.mutable_graph();
  writeGraph(model.graph, graph);
  for (const ValueInfo& input : model.inputs) writePort(model.graph, input, *graph.add_input());
  for (const ValueInfo& output : model.outputs) writePort(model.graph, output, *graph.add_output());
  for (const auto& [name, function] : model.functions) {
    auto& written = *proto.add_functions();
    writeFunction(function, written);
    writeOpsets(model, function.opset, *written.mutable_opset_import());
  }
  if (proto.ByteSizeLong() > maxMessageBytes)
    invalid(model.source + " is over the 2 GB that one ONNX file holds");
  return proto.SerializeAsString();
}

}  // namespace warpweld::importer
