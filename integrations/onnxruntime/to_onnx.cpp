#include "integrations/onnxruntime/to_onnx.hpp"

#include <algorithm>
#include <format>
#include <unordered_set>

namespace warpweld::provider {
namespace {

std::vector<Ort::ConstValueInfo> withoutOmitted(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
  return values;
}

Ort::ConstValue initializerOf(Ort::ConstValueInfo value) {
  Ort::ConstValue initializer;
  Ort::ThrowOnError(value.GetInitializer(initializer));
  return initializer;
}

void writeTensor(Ort::ConstValue value, onnx::TensorProto& proto) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  if (type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    throw Error(ErrorKind::Unsupported, "strings are not supported");
  proto.set_data_type(type.GetElementType());
  for (const int64_t extent : type.GetShape()) proto.add_dims(extent);
  proto.set_raw_data(value.GetTensorRawData(), value.GetTensorSizeInBytes());
}

/// A value that is no tensor gets no type.
void writeValueInfo(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  if (!isTensor(value)) return;
  const Ort::ConstTensorTypeAndShapeInfo type = value.TypeInfo().GetTensorTypeAndShapeInfo();
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type.GetElementType());
  if (!type.HasShape()) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  const std::vector<const char*> names = type.GetSymbolicDimensions();
  for (const int64_t extent : type.GetShape()) {
    const char* name = names.at(static_cast<size_t>(shape.dim_size()));
    onnx::TensorShapeProto::Dimension& axis = *shape.add_dim();
    if (extent >= 0) {
      axis.set_dim_value(extent);
    } else if (*name != '\0') {
      axis.set_dim_param(name);
    }
  }
}

template <typename T>
T valueOf(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> valuesOf(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

void writeAttribute(Ort::ConstOpAttr attribute, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  proto.set_name(attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: proto.set_i(valueOf<int64_t>(attribute)); return proto.set_type(Proto::INT);
    case ORT_OP_ATTR_FLOAT: proto.set_f(valueOf<float>(attribute)); return proto.set_type(Proto::FLOAT);
    case ORT_OP_ATTR_STRING:
      proto.set_s(valueOf<std::string>(attribute));
      return proto.set_type(Proto::STRING);
    case ORT_OP_ATTR_INTS:
      for (const int64_t value : valuesOf<int64_t>(attribute)) proto.add_ints(value);
      return proto.set_type(Proto::INTS);
    case ORT_OP_ATTR_FLOATS:
      for (const float value : valuesOf<float>(attribute)) proto.add_floats(value);
      return proto.set_type(Proto::FLOATS);
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& value : valuesOf<std::string>(attribute)) proto.add_strings(value);
      return proto.set_type(Proto::STRINGS);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      writeTensor(tensor.GetConst(), *proto.mutable_t());
      return proto.set_type(Proto::TENSOR);
    }
    default:
      throw Error(ErrorKind::Unsupported,
                  std::format("the kind of value in its attribute \"{}\" is not supported", proto.name()));
  }
}

void addInitializer(Ort::ConstValueInfo value, onnx::GraphProto& graph) {
  onnx::TensorProto& proto = *graph.add_initializer();
  proto.set_name(value.GetName());
  writeTensor(initializerOf(value), proto);
}

void addNode(Ort::ConstNode node, onnx::GraphProto& graph);

/// Writes the body of an If, a Loop or a Scan.
void writeBody(Ort::ConstGraph body, onnx::GraphProto& proto) {
  proto.set_name(body.GetName());
  for (const Ort::ConstValueInfo input : body.GetInputs()) writeValueInfo(input, *proto.add_input());
  for (const Ort::ConstValueInfo output : body.GetOutputs()) writeValueInfo(output, *proto.add_output());
  for (const Ort::ConstValueInfo value : body.GetInitializers()) {
    if (!value.IsFromOuterScope()) addInitializer(value, proto);
  }
  for (const Ort::ConstNode node : body.GetNodes()) addNode(node, proto);
}

void addNode(Ort::ConstNode node, onnx::GraphProto& graph) {
  onnx::NodeProto& proto = *graph.add_node();
  proto.set_name(node.GetName());
  proto.set_domain(node.GetDomain());
  proto.set_op_type(node.GetOperatorType());
  for (const Ort::ConstValueInfo input : node.GetInputs())
    proto.add_input(input != nullptr ? input.GetName() : "");
  for (const Ort::ConstValueInfo output : node.GetOutputs()) {
    proto.add_output(output != nullptr ? output.GetName() : "");
    if (output != nullptr) writeValueInfo(output, *graph.add_value_info());
  }
  for (const Ort::ConstOpAttr attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) writeAttribute(attribute, *proto.add_attribute());
  }
  for (const auto& [name, body] : node.GetSubgraphs()) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    writeBody(body, *attribute.mutable_g());
  }
}

}  // namespace

std::vector<Ort::ConstValueInfo> valuesReadBy(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = withoutOmitted(node.GetInputs());
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return values;
}

std::vector<Ort::ConstValueInfo> valuesWrittenBy(Ort::ConstNode node) {
  return withoutOmitted(node.GetOutputs());
}

bool isTensor(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  const Ort::Status status(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
  return status.IsOK() && type != nullptr && Ort::ConstTypeInfo(type).GetONNXType() == ONNX_TYPE_TENSOR;
}

size_t constantBytes(Ort::ConstValueInfo value) {
  if (!value.IsConstantInitializer()) return 0;
  const Ort::ConstValue constant = initializerOf(value);
  const bool isText =
      constant.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  return isText ? 0 : constant.GetTensorSizeInBytes();
}

onnx::ModelProto toOnnx(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                        std::span<const Ort::ConstValueInfo> outputs, size_t largestConstant) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name(graph.GetName());
  std::unordered_set<std::string> defined;
  for (const Ort::ConstNode node : nodes) {
    for (const Ort::ConstValueInfo value : valuesReadBy(node)) {
      if (!defined.insert(value.GetName()).second) continue;
      if (value.IsConstantInitializer() && constantBytes(value) <= largestConstant) {
        addInitializer(value, proto);
      } else {
        writeValueInfo(value, *proto.add_input());
      }
    }
    addNode(node, proto);
    for (const Ort::ConstValueInfo value : valuesWrittenBy(node)) defined.insert(value.GetName());
  }
  for (const Ort::ConstValueInfo output : outputs) writeValueInfo(output, *proto.add_output());
  return model;
}

}  // namespace warpweld::provider
