#include "integrations/onnxruntime/subgraph.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <format>

#include <warpweld/compile.hpp>
#include <warpweld/hosting.hpp>
#include <warpweld/serialize.hpp>

#include "integrations/onnxruntime/settings.hpp"

namespace warpweld::provider {
namespace {

DataType typeOf(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return DataType::Bool;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return DataType::I8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return DataType::I16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return DataType::I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return DataType::I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return DataType::U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return DataType::U16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return DataType::U32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return DataType::U64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return DataType::F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return DataType::BF16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return DataType::F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return DataType::F64;
    default:
      throw Error(ErrorKind::Unsupported,
                  std::format("a tensor of ONNX's type {} cannot pass between ONNX Runtime and Warpweld",
                              static_cast<int>(type)));
  }
}

Tensor viewOf(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  return Tensor::view(typeOf(type.GetElementType()), value.GetTensorRawData(), type.GetShape());
}

/// Whether two dense tensors share memory.
bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.rawData()); };
  const auto end = [&](const Tensor& tensor) {
    return start(tensor) + tensor.size() * sizeOf(tensor.type());
  };
  return start(a) < end(b) && start(b) < end(a);
}

std::optional<Model> modelIn(std::string_view bytes) {
  if (bytes.starts_with("\x89WWP")) return std::nullopt;
  return Model::fromBytes(bytes);
}

std::vector<size_t> slotsOf(const std::vector<ValueInfo>& values,
                            const std::vector<Ort::ConstValueInfo>& slots) {
  std::map<std::string, size_t> byName;
  for (size_t slot = 0; slot < slots.size(); ++slot) byName.emplace(slots[slot].GetName(), slot);
  std::vector<size_t> positions;
  for (const ValueInfo& value : values) {
    if (!byName.contains(value.name))
      refuse(std::format("the program has a tensor \"{}\", which its node in the model lacks", value.name));
    positions.push_back(byName[value.name]);
  }
  return positions;
}

bool hasDeclaredShape(const ValueInfo& input, const NamedTensor& given) {
  const auto allows = [](const Dimension& axis, int64_t extent) {
    return axis.extent < 0 || axis.extent == extent;
  };
  return !input.hasShape || std::ranges::equal(input.shape, given.tensor.shape(), allows);
}

Model withoutShapes(const Model& model) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(serialize(model)))
    throw Error(ErrorKind::Internal, "a subgraph cannot be reread");
  proto.mutable_graph()->clear_value_info();
  for (auto* values : {proto.mutable_graph()->mutable_input(), proto.mutable_graph()->mutable_output()}) {
    for (onnx::ValueInfoProto& value : *values) value.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  return Model::fromBytes(proto.SerializeAsString());
}

}  // namespace

Subgraph::Subgraph(Ort::ConstNode fused, std::string_view bytes, const CompileOptions& options)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      options_(options),
      model_(modelIn(bytes)),
      program_(model_ ? compile(*model_, optionsFor(*model_, options))
                      : Program::fromBytes(bytes, {.threads = options.threads,
                                                   .spin = options.spin,
                                                   .device = options.device,
                                                   .arch = options.arch})),
      inputSlots_(slotsOf(program_.inputs(), fused.GetInputs())),
      outputSlots_(slotsOf(program_.outputs(), fused.GetOutputs())) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
    return attempt([&] { static_cast<Subgraph*>(self)->run(context); });
  };
}

std::string Subgraph::save() const {
  try {
    return program_.toBytes();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput || !model_) throw;
    options_.onWarning(std::format(
        "a subgraph is saved as ONNX, which a session compiles again; the option dims gives ranges to open "
        "shapes. The cause: {}",
        error.what()));
    return serialize(*model_);
  }
}

const Program& Subgraph::programFor(const NamedTensors& inputs) {
  if (!model_ || std::ranges::equal(program_.inputs(), inputs, hasDeclaredShape)) return program_;
  const std::scoped_lock lock(mutex_);
  if (!unshaped_) {
    const Model model = withoutShapes(*model_);
    unshaped_ = compile(model, optionsFor(model, options_));
  }
  return *unshaped_;
}

void Subgraph::run(OrtKernelContext* context) {
  const Ort::KernelContext kernel(context);
  NamedTensors inputs;
  for (size_t position = 0; position < inputSlots_.size(); ++position)
    inputs.add(program_.inputs()[position].name, viewOf(kernel.GetInput(inputSlots_[position])));
  const Program& program = programFor(inputs);
  const auto work = [&] {
    // An application may bind one buffer as an input and an output. Such an output is written after the run.
    std::vector<std::pair<Tensor, Tensor>> copies;
    const OutputScope outputs([&](size_t position, DataType /*type*/, const Shape& shape) {
      Ort::UnownedValue value = kernel.GetOutput(outputSlots_[position], shape);
      const DataType type = typeOf(value.GetTensorTypeAndShapeInfo().GetElementType());
      Tensor output = Tensor::view(type, value.GetTensorMutableRawData(), shape);
      const auto isOverwritten = [&](const NamedTensor& input) { return overlap(input.tensor, output); };
      if (std::ranges::none_of(inputs, isOverwritten)) return output;
      return copies.emplace_back(Tensor::allocate(type, shape), output).first;
    });
    program.run(inputs);
    for (const auto& [from, to] : copies) to.copyFrom(from);
  };
  if (program.target() != Target::Cpu) return work();
  const auto lend = [&](size_t count, const std::function<void()>& task) {
    const auto call = [](void* given, size_t /*index*/) { (*static_cast<std::function<void()>*>(given))(); };
    kernel.ParallelFor(call, count, 0, const_cast<std::function<void()>*>(&task));
  };
  withBorrowedThreads(options_.threads, lend, work);
}

}  // namespace warpweld::provider
