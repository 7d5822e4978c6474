#include "compiler/onnx/source.hpp"

#include <format>
#include <queue>
#include <unordered_set>

namespace warpweld::importer {
namespace {

/// Appends the names that the subgraph reads from the graphs around it.
void addCaptures(const GraphDef& graph, std::vector<std::string>& names) {
  std::unordered_set<std::string> own(graph.inputs.begin(), graph.inputs.end());
  for (const auto& [name, value] : graph.initializers) own.insert(name);
  std::vector<std::string> read = graph.outputs;
  for (const NodeDef& node : graph.nodes) {
    own.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::move(valuesReadBy(node), std::back_inserter(read));
  }
  std::ranges::copy_if(read, std::back_inserter(names),
                       [&](const auto& name) { return !own.contains(name); });
}

std::unordered_map<std::string, size_t> findProducers(const GraphDef& graph) {
  const std::unordered_set<std::string> inputs(graph.inputs.begin(), graph.inputs.end());
  std::unordered_map<std::string, size_t> producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (name.empty()) continue;
      if (!producers.emplace(name, index).second || inputs.contains(name) ||
          graph.initializers.contains(name)) {
        throw Error(ErrorKind::InvalidInput, std::format("{} defines \"{}\", which is already defined",
                                                         describe(graph.nodes[index]), name));
      }
    }
  }
  return producers;
}

/// Reports a cycle. The unsorted node `index` may only depend on the cycle, so this follows unsorted
/// producers until a node repeats.
[[noreturn]] void refuseCycle(const GraphDef& graph, const std::unordered_map<std::string, size_t>& producers,
                              const std::vector<size_t>& waitingFor, size_t index) {
  for (std::unordered_set<size_t> seen;;) {
    const std::vector<std::string> names = valuesReadBy(graph.nodes[index]);
    const std::string& awaited = *std::ranges::find_if(names, [&](const std::string& name) {
      return producers.contains(name) && waitingFor[producers.at(name)] > 0;
    });
    if (!seen.insert(index).second) {
      throw Error(ErrorKind::InvalidInput,
                  std::format("the graph has a cycle: {} reads \"{}\", which depends on that node",
                              describe(graph.nodes[index]), awaited));
    }
    index = producers.at(awaited);
  }
}

}  // namespace

std::string describeAttribute(const Attribute& attribute) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return std::format("the integer {}", *integer);
  if (const auto* real = std::get_if<double>(&attribute))
    return std::format("the float {}", static_cast<float>(*real));
  if (const auto* text = std::get_if<std::string>(&attribute))
    return std::format("the text \"{:.60}\"", *text);
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return "the tensor " + tensor->describe();
  if (const auto* packed = std::get_if<PackedTensor>(&attribute))
    return std::format("a tensor of {}", packed->type->name);
  if (std::holds_alternative<Shape>(attribute)) return "a list of integers";
  if (std::holds_alternative<std::vector<double>>(attribute)) return "a list of floats";
  if (std::holds_alternative<std::vector<std::string>>(attribute)) return "a list of texts";
  return std::holds_alternative<AttributeReference>(attribute) ? "a reference outside a function" : "a graph";
}

std::vector<const GraphDef*> subgraphsOf(const NodeDef& node) {
  std::vector<const GraphDef*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

std::vector<std::string> valuesReadBy(const NodeDef& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  for (const GraphDef* graph : subgraphsOf(node)) addCaptures(*graph, names);
  return names;
}

void forEachNode(const Model::Impl& model, const std::function<void(const NodeDef&)>& visit) {
  std::vector<const GraphDef*> pending{&model.graph};
  for (const auto& [name, function] : model.functions) pending.push_back(&function.body);
  while (!pending.empty()) {
    const GraphDef& graph = *pending.back();
    pending.pop_back();
    for (const NodeDef& node : graph.nodes) {
      visit(node);
      std::ranges::copy(subgraphsOf(node), std::back_inserter(pending));
    }
  }
}

void sortNodes(GraphDef& graph) {
  const auto producers = findProducers(graph);
  std::vector<size_t> waitingFor(graph.nodes.size());
  std::vector<std::vector<size_t>> users(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : valuesReadBy(graph.nodes[index])) {
      if (auto producer = producers.find(name); producer != producers.end()) {
        users[producer->second].push_back(index);
        ++waitingFor[index];
      }
    }
    if (waitingFor[index] == 0) ready.push(index);
  }
  std::vector<NodeDef> sorted;
  sorted.reserve(graph.nodes.size());
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[index]));
    for (const size_t user : users[index]) {
      if (--waitingFor[user] == 0) ready.push(user);
    }
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (waitingFor[index] > 0) refuseCycle(graph, producers, waitingFor, index);
  }
  graph.nodes = std::move(sorted);
}

}  // namespace warpweld::importer
