#include <warpweld/constants.hpp>

#include <algorithm>
#include <format>

#include "compiler/onnx/source.hpp"
#include "compiler/reference/bools.hpp"

namespace warpweld {
namespace {

/// The input or the initializer called `name`.
ValueInfo declarationOf(const Model::Impl& model, const std::string& name) {
  if (const auto input = std::ranges::find(model.inputs, name, &ValueInfo::name); input != model.inputs.end())
    return *input;
  const auto initializer = model.graph.initializers.find(name);
  if (initializer == model.graph.initializers.end())
    throw Error(ErrorKind::InvalidInput, std::format("the model has no input or initializer \"{}\"", name));
  ValueInfo declared{.name = name, .type = initializer->second.type()};
  for (const int64_t extent : initializer->second.shape()) declared.shape.push_back({extent});
  return declared;
}

bool fits(const ValueInfo& declared, const Tensor& value) {
  const auto allows = [](const Dimension& axis, int64_t extent) {
    return axis.extent < 0 || axis.extent == extent;
  };
  return value.defined() && value.type() == declared.type &&
         (!declared.hasShape || std::ranges::equal(declared.shape, value.shape(), allows));
}

}  // namespace

std::vector<std::string> initializerNames(const Model& model) {
  std::vector<std::string> names;
  for (const auto& [name, value] : model.impl().graph.initializers) names.push_back(name);
  return names;
}

Model withConstants(const Model& model, const NamedTensors& values) {
  auto result = std::make_shared<Model::Impl>(model.impl());
  for (const auto& [name, value] : values) {
    if (const ValueInfo declared = declarationOf(*result, name); !fits(declared, value)) {
      throw Error(ErrorKind::InvalidInput, std::format("the value for \"{}\" is {}, but the model has {}",
                                                       name, value.describe(), describe(declared)));
    }
    const Tensor copy = Tensor::allocate(value.type(), value.shape());
    copy.copyFrom(value);
    result->graph.initializers[name] = reference::canonicalBools(copy);
    std::erase(result->graph.inputs, name);
    std::erase_if(result->inputs, [&](const ValueInfo& input) { return input.name == name; });
  }
  return Model(std::move(result));
}

}  // namespace warpweld
