#include "driver/verify/minimize/submodel.hpp"

#include <format>
#include "compiler/ir/graph.hpp"
#include "compiler/onnx/proto.hpp"
#include "driver/compile/planner.hpp"
#include "driver/verify/inputs/other_sizes.hpp"

namespace warpweld::verifier {
namespace {

using importer::NodeDef;

/// How many elements of the reference's values are kept for later cuts.
constexpr int64_t cachedElements = int64_t{1} << 26;

/// Where the model has dynamic axes, so has a submodel, since its fault may be in the code for any shape.
ValueInfo declaration(const ImportedModel& imported, const std::string& name) {
  const mlir::Value value = imported.find(name);
  ValueInfo info{.name = name, .type = ww::dataType(value)};
  const bool isDynamic = hasDynamicAxes(imported.model(), imported.inputs());
  const auto& inputs = imported.model().inputs();
  if (const auto input = std::ranges::find(inputs, name, &ValueInfo::name);
      isDynamic && input != inputs.end() && input->hasShape) {
    info.shape = input->shape;
    return info;
  }
  for (const int64_t extent : pipeline::knownShape(ww::extentsOf(value)))
    info.shape.push_back(isDynamic && extent > 1 ? Dimension{-1, std::format("n{}", extent)}
                                                 : Dimension{extent});
  return info;
}

/// The values that `nodes` read and do not compute, each once.
std::vector<std::string> valuesEntering(std::span<const NodeDef> nodes) {
  std::set<std::string> seen;
  std::vector<std::string> entering;
  for (const NodeDef& node : nodes) {
    for (const std::string& name : valuesReadBy(node)) {
      if (seen.insert(name).second) entering.push_back(name);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  return entering;
}

/// The values that the nodes at `positions` compute for the rest of the graph.
std::vector<std::string> valuesLeaving(const importer::GraphDef& graph, std::span<const size_t> positions) {
  std::set<std::string> wanted(graph.outputs.begin(), graph.outputs.end());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (std::ranges::binary_search(positions, i)) continue;
    for (const std::string& name : valuesReadBy(graph.nodes[i])) wanted.insert(name);
  }
  std::vector<std::string> leaving;
  for (const size_t position : positions) {
    std::ranges::copy_if(graph.nodes[position].outputs, std::back_inserter(leaving),
                         [&](const std::string& name) { return wanted.contains(name); });
  }
  return leaving;
}

}  // namespace

const NodeDef* producerOf(const Model& model, const std::string& value) {
  for (const NodeDef& node : model.impl().graph.nodes) {
    if (llvm::is_contained(node.outputs, value)) return &node;
  }
  return nullptr;
}

std::vector<const NodeDef*> nodesBefore(const Model& model, const std::string& value,
                                        const std::set<std::string>& stops) {
  std::set<std::string> wanted{value};
  std::vector<const NodeDef*> nodes;
  for (const NodeDef& node : llvm::reverse(model.impl().graph.nodes)) {
    if (llvm::none_of(node.outputs, [&](const std::string& name) { return wanted.contains(name); })) continue;
    nodes.push_back(&node);
    for (const std::string& name : valuesReadBy(node)) {
      if (!stops.contains(name)) wanted.insert(name);
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::string withOutputs(const ImportedModel& imported, std::span<const std::string> names) {
  Model::Impl model = imported.model().impl();
  model.graph.outputs.assign(names.begin(), names.end());
  model.outputs.clear();
  for (const std::string& name : names)
    model.outputs.push_back({.name = name, .type = ww::dataType(imported.find(name)), .hasShape = false});
  return importer::serializeModel(model);
}

void SubmodelExtractor::fetch(const std::vector<std::string>& needed, std::span<const size_t> nodes) {
  if (llvm::all_of(needed, [&](const std::string& name) { return known_.contains(name); })) return;
  std::vector<std::string> names = needed;
  int64_t elements = 0;
  for (const size_t position : nodes) {
    for (const std::string& name : imported_.model().impl().graph.nodes[position].outputs) {
      if (!imported_.find(name) || imported_.find(name).use_empty()) continue;
      elements += ww::sizeOf(imported_.find(name));
      if (elements <= cachedElements) names.push_back(name);
    }
  }
  std::vector<mlir::Value> values;
  for (const std::string& name : names) values.push_back(imported_.find(name));
  known_.clear();
  for (const auto [name, tensor] : llvm::zip_equal(names, imported_.compute(values)))
    known_[name] = imported_.inputs().find(name) != nullptr ? tensor : tensor.dense();
}

bool SubmodelExtractor::canCut(std::span<const size_t> nodes) const {
  const importer::GraphDef& graph = imported_.model().impl().graph;
  std::vector<NodeDef> chosen;
  for (const size_t position : nodes) chosen.push_back(graph.nodes[position]);
  const auto isStored = [&](const std::string& name) {
    return imported_.find(name) || graph.initializers.contains(name);
  };
  const std::vector<std::string> leaving = valuesLeaving(graph, nodes);
  return !leaving.empty() && llvm::all_of(leaving, isStored) &&
         llvm::all_of(valuesEntering(chosen), isStored);
}

Submodel SubmodelExtractor::cut(std::span<const size_t> nodes) {
  const Model::Impl& whole = imported_.model().impl();
  Model::Impl model{.metadata = whole.metadata, .opset = whole.opset, .functions = whole.functions};
  for (const size_t position : nodes) model.graph.nodes.push_back(whole.graph.nodes[position]);

  std::vector<std::string> computed;
  for (const std::string& name : valuesEntering(model.graph.nodes)) {
    if (imported_.find(name)) {
      computed.push_back(name);
    } else {
      model.graph.initializers[name] = whole.graph.initializers.at(name);
      if (const auto narrow = whole.graph.narrow.find(name); narrow != whole.graph.narrow.end())
        model.graph.narrow.insert(*narrow);
    }
  }
  fetch(computed, nodes);
  Submodel submodel;
  for (const std::string& name : computed) {
    if (imported_.isConstant(imported_.find(name))) {
      model.graph.initializers[name] = known_.at(name).dense();
    } else {
      model.graph.inputs.push_back(name);
      model.inputs.push_back(declaration(imported_, name));
      submodel.inputs.add(name, known_.at(name));
    }
  }
  model.graph.outputs = valuesLeaving(whole.graph, nodes);
  for (const std::string& name : model.graph.outputs) model.outputs.push_back(declaration(imported_, name));
  submodel.bytes = importer::serializeModel(model);
  return submodel;
}

}  // namespace warpweld::verifier
