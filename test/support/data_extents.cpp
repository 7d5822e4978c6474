#include "test/support/data_extents.hpp"

#include <format>
#include <limits>

#include "compiler/onnx/source.hpp"
#include "compiler/reference/elements.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::test {
namespace {

/// `tensor` in the middle of a larger one.
Tensor amidJunk(const Tensor& tensor, const Shape& padded) {
  const Tensor whole =
      reference::filled(tensor.type(), padded,
                        isFloat(tensor.type()) ? std::numeric_limits<double>::quiet_NaN() : 1)
          .dense();
  int64_t offset = 0;
  for (const auto [outer, inner, stride] : llvm::zip(padded, tensor.shape(), whole.strides()))
    offset += (outer - inner) / 2 * stride;
  const size_t bytes = sizeOf(tensor.type());
  copyStrided(bytes, tensor.shape(), static_cast<std::byte*>(whole.mutableRawData()) + offset * bytes,
              whole.strides(), tensor.rawData(), tensor.strides());
  return whole;
}

}  // namespace

std::pair<Model, NamedTensors> withDataExtents(const Model& original, const NamedTensors& inputs) {
  Model::Impl model = original.impl();
  NamedTensors given;
  std::map<std::string, Tensor> masks;
  std::vector<importer::NodeDef> selections;
  for (ValueInfo& input : model.inputs) {
    if (inputs.find(input.name) == nullptr) continue;
    const Tensor& tensor = inputs[input.name];
    Shape padded = tensor.shape();
    // The nodes are listed from the last to the first: each makes `name` from a value with one more axis
    // padded.
    std::string name = input.name;
    for (const auto [axis, dimension] : llvm::enumerate(input.shape)) {
      if (dimension.extent >= 0) continue;
      const std::string wider = std::format("{}/{}", input.name, axis);
      const std::string mask = "keep/" + (dimension.name.empty() ? wider : dimension.name);
      std::vector<double> kept(padded[axis] += 2, 1);
      kept.front() = kept.back() = 0;
      masks[mask] = reference::fromVector(DataType::Bool, {padded[axis]}, kept);
      selections.push_back({.name = "select/" + wider,
                            .type = "Compress",
                            .inputs = {wider, mask},
                            .outputs = {std::exchange(name, wider)},
                            .attributes = {{"axis", static_cast<int64_t>(axis)}}});
      dimension = {.extent = padded[axis]};
    }
    std::ranges::replace(model.graph.inputs, input.name, name);
    if (auto narrow = model.graph.narrow.extract(input.name)) model.graph.narrow[name] = narrow.mapped();
    given.add(name, name == input.name ? tensor : amidJunk(tensor, padded));
    input.name = name;
  }
  for (const auto& [name, mask] : masks) {
    model.graph.inputs.push_back(name);
    model.inputs.push_back({.name = name, .type = DataType::Bool, .shape = {{.extent = mask.size()}}});
    given.add(name, mask);
  }
  model.graph.nodes.insert(model.graph.nodes.begin(), selections.rbegin(), selections.rend());
  model.graph.declared.clear();
  return {Model(std::make_shared<const Model::Impl>(std::move(model))), given};
}

}  // namespace warpweld::test
