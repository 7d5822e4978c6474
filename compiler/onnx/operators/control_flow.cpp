// If, Loop and Scan.

#include <format>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Items ifNode(const Node& node) {
  return branch(node.input(0), [&](bool which) {
    return node.scope().inlineGraph(node.subgraph(which ? "then_branch" : "else_branch"), {}, {});
  });
}

/// If the body only appends to its loop-carried value `index`, the position of that Concat among its nodes.
std::optional<size_t> appendingNode(const GraphDef& body, size_t index) {
  const std::string& name = body.inputs[index + 2];
  const std::string& result = body.outputs[index + 1];
  if (llvm::is_contained(body.outputs, name) || llvm::count(body.outputs, result) != 1) return std::nullopt;
  std::optional<size_t> found;
  for (const auto [position, inner] : llvm::enumerate(body.nodes)) {
    const std::vector<std::string> read = valuesReadBy(inner);
    if (llvm::is_contained(read, result)) return std::nullopt;
    if (!llvm::is_contained(read, name)) continue;
    const auto axis = inner.attributes.find("axis");
    const int64_t* along = axis == inner.attributes.end() ? nullptr : std::get_if<int64_t>(&axis->second);
    if (found || operatorName(inner) != "Concat" || along == nullptr || *along != 0 || read.size() != 2 ||
        read[0] != name || read[1] == name || inner.outputs != std::vector{result})
      return std::nullopt;
    found = position;
  }
  return found;
}

/// The pieces of all turns after `start`. With no turn they may not know the extents of their other axes.
Value appended(Value start, Value pieces) {
  if (start.rank() != pieces.rank()) return concat({start, pieces}, 0);
  Extents shape = start.extents();
  shape[0] = pieces.extent(0);
  for (int64_t axis = 1; axis < start.rank(); ++axis) {
    const std::string failure =
        std::format("{} cannot be appended to {}", pieces.describe(), start.describe());
    if (!requireAtLeast(areEqual(shape[axis], pieces.extent(axis)), min(shape[0], 1), failure))
      invalid(failure);
  }
  return concat({start, reshape(pieces, shape)}, 0);
}

Items loop(const Node& node) {
  Graph& graph = node.graph();
  GraphDef body = node.subgraph("body");
  const size_t count = std::max<size_t>(node.items().size(), 2) - 2;
  if (body.inputs.size() != count + 2 || body.outputs.size() < count + 1)
    invalid("its body does not fit its inputs");
  // A carried value that is only appended to is collected in pieces, rather than copied in each iteration.
  std::vector<bool> grows;
  Items initial;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<size_t> position =
        node.item(i + 2).isSequence() ? std::nullopt : appendingNode(body, i);
    grows.push_back(position.has_value());
    if (position) {
      body.outputs[i + 1] = body.nodes[*position].inputs.back();
      body.nodes.erase(body.nodes.begin() + static_cast<ptrdiff_t>(*position));
    }
    if (!position) initial.push_back(node.item(i + 2));
  }
  Extent turns = node.has(0) ? max(min(node.extent(0), maxElements), 0) : maxElements;
  if (node.has(1)) turns *= conditionOf(node.input(1));
  const Items results = iterate(graph, turns, initial, [&](const Extent& number, const Items& carried) {
    Items arguments = {graph.integer(number), graph.splat(DataType::Bool, {}, 1)};
    auto next = carried.begin();
    for (size_t i = 0; i < count; ++i) arguments.push_back(grows[i] ? Item() : *next++);
    const Items returned = node.scope().inlineGraph(body, arguments, graph.integer(number));
    Turn turn{.goesOn = node.has(1) ? returned[0].tensor() : Value()};
    for (size_t i = 0; i < count; ++i) {
      if (grows[i]) {
        turn.pieces.push_back(returned[i + 1].tensor());
        if (turn.pieces.back().rank() == 0) invalid("it cannot append " + turn.pieces.back().describe());
      } else {
        turn.carried.push_back(returned[i + 1]);
      }
    }
    for (const Value row : tensorsOf(std::span(returned).subspan(count + 1)))
      turn.pieces.push_back(unsqueeze(row, 0));
    return turn;
  });
  Items outputs;
  auto carried = results.begin();
  auto joined = results.begin() + std::ssize(initial);
  for (size_t i = 0; i < count; ++i) {
    if (!grows[i]) {
      outputs.push_back(*carried++);
    } else {
      // A loop that is known to have no turn may give no pieces.
      outputs.push_back(joined == results.end() ? node.input(i + 2)
                                                : appended(node.input(i + 2), joined++->tensor()));
    }
  }
  outputs.insert(outputs.end(), joined, results.end());
  for (const std::string& name : llvm::drop_begin(body.outputs, outputs.size() + 1)) {
    const auto declared = body.declared.find(name);
    if (declared == body.declared.end())
      invalid(std::format("it has no turn, and does not declare the type of \"{}\"", name));
    Extents shape{0};
    for (const Dimension& axis : declared->second.shape) shape.push_back(std::max<int64_t>(axis.extent, 0));
    outputs.emplace_back(graph.splat(declared->second.type, shape, 0));
  }
  return outputs;
}

/// Moves the first axis of a scan output to `axis`, and reverses it if `reversed`.
Value arrange(Value stack, int64_t axis, bool reversed) {
  if (reversed) stack = slice(stack, 0, stack.extent(0) - 1, stack.extent(0), -1);
  Shape order = axisRange(0, stack.rank());
  std::rotate(order.begin(), order.begin() + 1, order.begin() + stack.axis(axis) + 1);
  return transpose(stack, order);
}

Values scanOver(const Node& node, const Values& inputs) {
  const GraphDef& body = node.subgraph("body");
  const auto scanned = node.attr<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs) || body.inputs.size() != inputs.size() ||
      std::ssize(body.outputs) < std::ssize(inputs) - scanned)
    invalid("its body does not fit its inputs");
  const int64_t states = std::ssize(inputs) - scanned;
  const auto entry = [&](std::string_view name, int64_t index) {
    const Shape list = node.attr(name, Shape());
    if (!list.empty() && index >= std::ssize(list)) invalid(std::format("{} is too short", name));
    return list.empty() ? 0 : list[index];
  };
  const Extent turns = inputs[states].extent(entry("scan_input_axes", 0));
  for (int64_t i = 1; i < scanned; ++i) {
    if (!requireEqual(turns, inputs[states + i].extent(entry("scan_input_axes", i))))
      invalid("its inputs differ in length");
  }
  Values results = tensorsOf(iterate(
      node.graph(), turns, {inputs.begin(), inputs.begin() + states},
      [&](const Extent& number, Items arguments) {
        for (int64_t i = 0; i < scanned; ++i) {
          const bool reversed = entry(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
          arguments.emplace_back(
              rowAt(inputs[states + i], entry("scan_input_axes", i), reversed ? turns - 1 - number : number));
        }
        const Items returned = node.scope().inlineGraph(body, arguments, node.graph().integer(number));
        Turn turn{.carried = {returned.begin(), returned.begin() + states}};
        for (const Value row : tensorsOf(std::span(returned).subspan(states)))
          turn.pieces.push_back(unsqueeze(row, 0));
        return turn;
      }));
  for (int64_t i = 0; states + i < std::ssize(results); ++i)
    results[states + i] =
        arrange(results[states + i], entry("scan_output_axes", i), entry("scan_output_directions", i) != 0);
  return results;
}

Values scan(const Node& node) {
  if (node.opset() >= 9) return scanOver(node, node.inputs());
  // In opset 8 every input has a batch axis, which is unrolled here.
  if (node.has(0)) unsupported("sequence_lens is not supported");
  if (node.input(1).dim(0) == 0) invalid("its batch is empty");
  if (node.input(1).dim(0) > maxParts)
    invalid(std::format("the batch of {} is over the limit of {}", node.input(1).describe(), maxParts));
  std::vector<Values> parts;
  for (int64_t batch = 0; batch < node.input(1).dim(0); ++batch) {
    Values inputs;
    for (size_t i = 1; i < node.items().size(); ++i) inputs.emplace_back(select(node.input(i), 0, batch));
    const Values results = scanOver(node, inputs);
    parts.resize(results.size());
    for (const auto [part, result] : llvm::zip(parts, results)) part.push_back(unsqueeze(result, 0));
  }
  Values outputs;
  for (const Values& part : parts) outputs.push_back(concat(part, 0));
  return outputs;
}

}  // namespace

void addControlFlow(Registry& registry) {
  registry.add("If", ifNode, {.bestKnown = {0}});
  registry.add("Loop", loop, {.bestKnown = {0}});
  registry.add("Scan", scan);
}

}  // namespace warpweld::importer
