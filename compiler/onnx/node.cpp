#include "compiler/onnx/node.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>

namespace warpweld::importer {

const Item& Node::item(size_t index) const {
  if (!has(index)) invalid(std::format("input {} is missing", index));
  return inputs_[index];
}

Value Node::input(size_t index, int64_t rank) const {
  const Value value = input(index);
  if (value.rank() != rank) {
    invalid(std::format("\"{}\" is {}, but must have {} axes", definition_.inputs[index], value.describe(),
                        rank));
  }
  return value;
}

const Items& Node::givenItems() const {
  for (size_t index = 0; index < std::max<size_t>(inputs_.size(), 1); ++index) item(index);
  return inputs_;
}

Values Node::inputs() const {
  Values all = {input(0)};
  for (size_t index = 1; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

Items Node::callAll(const std::string& type, const Items& inputs, Attributes attributes) const {
  NodeDef inner{
      .name = definition_.name, .type = type, .outputs = {"y"}, .attributes = std::move(attributes)};
  for (const Item& input : inputs) {
    // Messages name an input as the model does, where it is passed on unchanged.
    const auto own = llvm::find_if(inputs_, [&](const Item& item) {
      return input.isTensor() && item.isTensor() && item.codes().ir() == input.codes().ir();
    });
    inner.inputs.emplace_back(own != inputs_.end() ? definition_.inputs[own - inputs_.begin()]
                              : input              ? "an operand"
                                                   : "");
  }
  return scope_.inlineOperator(inner, inputs);
}

void Node::refuseVariable(size_t index) const {
  unsupported(std::format("\"{}\" must be known when compiling, but it is too large or depends on the data",
                          definition_.inputs[index]));
}

Shape Node::integers(size_t index) const { return extents(index).fixed(); }

Extents Node::extents(size_t index) const {
  auto elements = readExtents(input(index));
  if (!elements) refuseVariable(index);
  return *std::move(elements);
}

std::optional<Extents> Node::extents(std::string_view name, size_t index) const {
  if (hasAttr(name)) return attr<Shape>(name);
  return has(index) ? std::optional(extents(index)) : std::nullopt;
}

std::vector<double> Node::numbers(size_t index) const {
  auto elements = knownNumbers(input(index));
  if (!elements) refuseVariable(index);
  return *std::move(elements);
}

void Node::requireOneNumber(size_t index) const {
  if (!requireEqual(input(index).count(), 1)) {
    invalid(std::format("\"{}\" is {}, but must be one number", definition_.inputs[index],
                        input(index).describe()));
  }
}

Extent Node::extent(size_t index) const {
  requireOneNumber(index);
  return extents(index).front();
}

int64_t Node::integer(size_t index) const { return extent(index).fixed(); }

double Node::number(size_t index) const {
  requireOneNumber(index);
  return numbers(index).front();
}

std::optional<Shape> Node::integers(std::string_view name, size_t index) const {
  if (hasAttr(name)) return attr<Shape>(name);
  return has(index) ? std::optional(integers(index)) : std::nullopt;
}

template <typename T>
T Node::attr(std::string_view name) const {
  const auto found = definition_.attributes.find(name);
  if (found == definition_.attributes.end()) invalid(std::format("the attribute \"{}\" is missing", name));
  const Attribute& attribute = found->second;
  if (const T* value = std::get_if<T>(&attribute)) return *value;
  if constexpr (std::is_same_v<T, double>) {
    if (const auto* integer = std::get_if<int64_t>(&attribute)) return static_cast<double>(*integer);
  } else if constexpr (std::is_same_v<T, std::vector<double>>) {
    if (const auto* list = std::get_if<Shape>(&attribute)) return T(list->begin(), list->end());
  }
  invalid(
      std::format("the attribute \"{}\" has the wrong type: it is {}", name, describeAttribute(attribute)));
}

template int64_t Node::attr(std::string_view) const;
template double Node::attr(std::string_view) const;
template std::string Node::attr(std::string_view) const;
template PackedTensor Node::attr(std::string_view) const;
template Tensor Node::attr(std::string_view) const;
template Shape Node::attr(std::string_view) const;
template std::vector<double> Node::attr(std::string_view) const;
template std::vector<std::string> Node::attr(std::string_view) const;
template std::shared_ptr<const GraphDef> Node::attr(std::string_view) const;

size_t Node::choose(std::string_view name, std::span<const std::string_view> names) const {
  if (!hasAttr(name)) return 0;
  const auto text = attr<std::string>(name);
  if (const auto found = std::ranges::find(names, text); found != names.end()) return found - names.begin();
  unsupported(std::format("{} is \"{}\", which is none of {}", name, text, llvm::join(names, ", ")));
}

}  // namespace warpweld::importer
