#include "integrations/onnxruntime/support.hpp"

#include <algorithm>

#include <warpweld/obstacles.hpp>

#include "integrations/onnxruntime/to_onnx.hpp"

namespace warpweld::provider {
namespace {

/// Larger constants are weights, whose values seldom matter to the importer, so a trial goes without them.
constexpr size_t largestTrialConstant = 256;

bool hasOnlyTensors(Ort::ConstNode node) {
  return std::ranges::all_of(valuesReadBy(node), isTensor) &&
         std::ranges::all_of(valuesWrittenBy(node), isTensor);
}

size_t weightBytesOf(Ort::ConstNode node) {
  size_t bytes = 0;
  for (const Ort::ConstValueInfo value : valuesReadBy(node)) bytes += constantBytes(value);
  return bytes;
}

/// Whether the node is, or holds, a Dropout with a mode. The importer takes only some values of that, so a
/// run might fail.
bool mayTrain(Ort::ConstNode node) {
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  if (node.GetOperatorType() == "Dropout" && inputs.size() > 2 && inputs[2] != nullptr) return true;
  return std::ranges::any_of(node.GetSubgraphs(), [](const auto& body) {
    return std::ranges::any_of(body.sub_graph.GetNodes(), mayTrain);
  });
}

/// Why the importer refuses the model, or an empty string.
std::string refusalOf(const std::string& bytes) try {
  const Model model = Model::fromBytes(bytes);
  // The only input with a default is the one that the importer adds for a seed.
  if (std::ranges::any_of(model.inputs(), &ValueInfo::hasDefault))
    return "it draws random numbers, which should follow ONNX Runtime's seeds";
  const Obstacles obstacles = findObstacles(model);
  return obstacles.found.empty() ? "" : obstacles.found.front();
} catch (const Error& error) {
  return error.what();
}

}  // namespace

std::string Support::ask(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                         std::span<const Ort::ConstValueInfo> outputs, size_t largestConstant) try {
  std::string bytes = toOnnx(graph, nodes, outputs, largestConstant).SerializeAsString();
  if (constexpr size_t largestRemembered = 4096; bytes.size() > largestRemembered) return refusalOf(bytes);
  const auto [entry, isNew] = answers_.try_emplace(std::move(bytes));
  if (isNew) entry->second = refusalOf(entry->first);
  return entry->second;
} catch (const Error& error) {
  return error.what();
} catch (const Ort::Exception& error) {
  return error.what();
}

std::string Support::obstacleOf(Ort::ConstNode node) {
  if (!hasOnlyTensors(node)) return "it takes or gives a value that is not known to be a tensor";
  if (mayTrain(node)) return "it may be a Dropout in training mode";
  const size_t weightBytes = weightBytesOf(node);
  if (weightBytes > mostWeightBytes) return "its weights do not fit in one ONNX message";
  const std::vector<Ort::ConstValueInfo> outputs = valuesWrittenBy(node);
  std::string obstacle = ask(node.GetGraph(), {&node, 1}, outputs, largestTrialConstant);
  if (obstacle.empty() || weightBytes <= largestTrialConstant) return obstacle;
  return ask(node.GetGraph(), {&node, 1}, outputs, SIZE_MAX);
}

std::vector<std::string> Support::obstaclesIn(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes) {
  std::vector<std::string> obstacles;
  bool hasSequences = false;
  bool hasOthers = false;
  size_t weightBytes = 0;
  for (const Ort::ConstNode node : nodes) {
    obstacles.push_back(obstacleOf(node));
    if (!obstacles.back().empty()) (hasOnlyTensors(node) ? hasOthers : hasSequences) = true;
    weightBytes += weightBytesOf(node);
  }
  // The importer takes sequences inside a model, but none can enter or leave one.
  const std::vector<Ort::ConstValueInfo> outputs = graph.GetOutputs();
  if (hasSequences && !hasOthers && weightBytes <= mostWeightBytes &&
      std::ranges::all_of(outputs, isTensor) && ask(graph, nodes, outputs, largestTrialConstant).empty())
    return std::vector<std::string>(nodes.size());
  return obstacles;
}

}  // namespace warpweld::provider
