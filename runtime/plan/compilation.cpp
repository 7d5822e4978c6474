#include "runtime/plan/compilation.hpp"

#include <format>

#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

template <typename T>
std::string listOf(const Tensor& dense) {
  constexpr int64_t most = 8;
  std::string text = " =";
  for (int64_t i = 0; i < std::min(dense.size(), most); ++i)
    text += std::format("{}{}", i > 0 ? "," : " ", dense.data<T>()[i]);
  return dense.size() > most ? text + ",..." : text;
}

std::string describeValue(const Tensor& dense) {
  if (dense.size() == 0) return "";
  switch (dense.type()) {
    case DataType::Bool: return listOf<bool>(dense);
    case DataType::I32: return listOf<int32_t>(dense);
    case DataType::I64: return listOf<int64_t>(dense);
    case DataType::F32: return listOf<float>(dense);
    case DataType::F64: return listOf<double>(dense);
    default: return " (with fixed elements)";
  }
}

}  // namespace

Compilation compilationOf(const Plan& plan, std::vector<std::string> warnings) {
  Compilation compilation{
      .arch = plan.arch, .workspaceBytes = plan.arenaBytes, .warnings = std::move(warnings)};
  for (const Tensor& constant : plan.constants)
    compilation.weightBytes += constant.size() * static_cast<int64_t>(sizeOf(constant.type()));
  for (const CodeModule& module : modulesOf(plan)) compilation.codeBytes += std::ssize(module.bytes);
  for (const Step& step : plan.steps) {
    constexpr std::array<const char*, 4> kinds{"", "read", "copy", "loop"};
    const KernelEntry& kernel = step.kind == Step::Kind::Kernel
                                    ? plan.kernels[step.kernel]
                                    : KernelEntry{.name = kinds.at(static_cast<size_t>(step.kind))};
    compilation.kernels.push_back({.name = kernel.name,
                                   .nodes = step.nodes,
                                   .bytes = step.bytes,
                                   .flops = step.flops,
                                   .resources = kernel.resources});
  }
  return compilation;
}

std::vector<CompiledInput> compiledInputs(std::span<const ValueInfo> inputs, const Signature& signature) {
  std::vector<CompiledInput> compiled;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const InputForm& form = signature[position];
    if (!form.given) continue;
    // Read-only, since the elements are part of the key under which the code is cached.
    const Tensor value = !form.value.defined()
                             ? Tensor()
                             : Tensor::view(form.value.type(), form.value.rawData(), form.shape, {},
                                            std::make_shared<Tensor>(form.value));
    compiled.push_back({inputs[position].name, form.shape, form.strides, value});
  }
  return compiled;
}

std::string describe(std::span<const ValueInfo> inputs, const Signature& signature) {
  std::string text;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const InputForm& form = signature[position];
    if (!form.given) continue;
    text += std::format("{}\"{}\" {}{}{}", text.empty() ? "" : ", ", inputs[position].name,
                        describe(inputs[position].type, form.shape), describeValue(form.value),
                        form.strides.empty() ? "" : " (strided)");
  }
  return text.empty() ? "no inputs" : text;
}

}  // namespace warpweld
