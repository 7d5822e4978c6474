// Sequences and optionals. They exist only while importing, so a sequence's length has to be known then.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// The position in the sequence that input `index` gives, checked to be in [0, last]. The default is `last`.
int64_t positionIn(const Node& node, size_t index, int64_t last) {
  const int64_t length = std::ssize(node.item(0).elements());
  const int64_t given = node.has(index) ? node.integer(index) : last;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last)
    invalid(std::format("a sequence of {} has no position {}", length, given));
  return position;
}

Items insert(const Node& node) {
  Items elements = node.item(0).elements();
  elements.insert(elements.begin() + positionIn(node, 2, std::ssize(elements)), node.item(1));
  return {Item::sequence(std::move(elements))};
}

Items erase(const Node& node) {
  Items elements = node.item(0).elements();
  elements.erase(elements.begin() + positionIn(node, 1, std::ssize(elements) - 1));
  return {Item::sequence(std::move(elements))};
}

Items at(const Node& node) {
  const Items& elements = node.item(0).elements();
  return {elements[positionIn(node, 1, std::ssize(elements) - 1)]};
}

Items splitToSequence(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = x.axis(node.attr("axis", 0));
  auto checkCount = [&](int64_t count) {
    if (count > maxParts)
      invalid(std::format("{} parts of {} are over the limit of {}", count, x.describe(), maxParts));
  };
  Extents lengths;
  if (node.has(1) && node.input(1).rank() > 0) {
    checkCount(node.input(1, 1).size());
    lengths = node.extents(1);
  } else {
    const int64_t each = node.has(1) ? node.integer(1) : 1;
    if (each <= 0) invalid(std::format("it cannot split {} into parts of {}", x.describe(), each));
    checkCount(x.dim(axis) / each + (x.dim(axis) % each > 0 ? 1 : 0));
    for (int64_t left = x.dim(axis); left > 0; left -= each) lengths.emplace_back(std::min(each, left));
  }
  const std::string misfit = std::format("its lengths do not split axis {} of {}", axis, x.describe());
  Items parts;
  Extent start;
  for (const Extent& length : lengths) {
    if (!requireAtLeast(length, 0, misfit) || !requireAtLeast(x.extent(axis), start + length, misfit))
      invalid(misfit);
    const Value part = slice(x, axis, start, length);
    parts.emplace_back(node.has(1) || node.flag("keepdims", true) ? part : squeeze(part, axis));
    start += length;
  }
  if (!requireAtLeast(start, x.extent(axis), misfit)) invalid(misfit);
  return {Item::sequence(std::move(parts))};
}

Value concatFromSequence(const Node& node) {
  Values parts = tensorsOf(node.item(0).elements());
  const auto axis = node.attr<int64_t>("axis");
  if (parts.empty()) invalid("its sequence is empty");
  for (Value& part : parts) part = node.flag("new_axis") ? unsqueeze(part, axis) : part;
  return concat(parts, axis);
}

Items map(const Node& node) {
  const size_t length = node.item(0).elements().size();
  std::vector<Items> results(node.outputCount());
  for (size_t i = 0; i < length; ++i) {
    Items arguments;
    for (const Item& input : node.givenItems()) {
      if (input.isSequence() && input.elements().size() != length) invalid("its sequences differ in length");
      arguments.push_back(input.isSequence() ? input.elements()[i] : input);
    }
    const Items returned = node.scope().inlineGraph(node.subgraph("body"), arguments,
                                                    node.graph().integer(static_cast<int64_t>(i)));
    if (returned.size() < results.size()) invalid("its body has too few outputs");
    for (auto [result, element] : llvm::zip(results, returned)) result.push_back(element);
  }
  Items sequences;
  for (Items& result : results) sequences.push_back(Item::sequence(std::move(result)));
  return sequences;
}

}  // namespace

void addSequences(Registry& registry) {
  registry.add("SequenceEmpty", [](const Node&) { return Items{Item::sequence({})}; });
  registry.add("SequenceConstruct",
               [](const Node& node) { return Items{Item::sequence(node.givenItems())}; });
  registry.add(
      "SequenceLength",
      [](const Node& node) { return Items{node.graph().integer(std::ssize(node.item(0).elements()))}; },
      {.shapeOnly = {0}});
  registry.add("SequenceInsert", insert, {.constant = {2}});
  registry.add("SequenceErase", erase, {.constant = {1}});
  registry.add("SequenceAt", at, {.constant = {1}});
  registry.add("SplitToSequence", splitToSequence, {.constant = {1}});
  registry.add("ConcatFromSequence", concatFromSequence);
  registry.add("SequenceMap", map);
  registry.add("Optional", [](const Node& node) { return Items{node.item(0)}; });
  registry.add("OptionalGetElement", [](const Node& node) { return Items{node.item(0)}; });
  registry.add(
      "OptionalHasElement",
      [](const Node& node) { return Items{node.graph().splat(DataType::Bool, {}, node.has(0) ? 1 : 0)}; },
      {.shapeOnly = {0}});
}

}  // namespace warpweld::importer
