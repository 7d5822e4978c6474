#include "runtime/plan/signature.hpp"

#include <algorithm>
#include <cstring>
#include <format>
#include <set>
#include <utility>

#include "runtime/base/files.hpp"
#include "runtime/plan/seed.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

using io::refuse;

template <typename Names>
std::string listOf(const Names& names) {
  constexpr size_t most = 12;
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (count == most) return text + std::format(" and {} more", names.size() - most);
    text += std::format("{}\"{}\"", count++ > 0 ? ", " : "", name);
  }
  return count > 0 ? text : "none";
}

bool fits(const ValueInfo& input, const Shape& shape) {
  return !input.hasShape ||
         std::ranges::equal(input.shape, shape, [](const Dimension& declared, int64_t extent) {
           return declared.extent < 0 || declared.extent == extent;
         });
}

std::string adviceFor(const ValueInfo& input, DataType type, Shape shape) {
  if (fits(input, shape)) return std::format("convert it from {} to {}", nameOf(type), nameOf(input.type));
  const bool lacksBatch = shape.size() + 1 == input.shape.size();
  if (lacksBatch) {
    shape.insert(shape.begin(), 1);
    if (fits(input, shape)) return "it lacks the batch axis: add one of length 1 in front";
  }
  if (shape.size() != 4) return "";
  const std::string batch = lacksBatch ? ", with a batch axis" : "";
  if (fits(input, {shape[0], shape[3], shape[1], shape[2]}))
    return "it looks channels-last: transpose it to NCHW" + batch;
  if (fits(input, {shape[0], shape[2], shape[3], shape[1]}))
    return "it looks channels-first: transpose it to NHWC" + batch;
  return "";
}

void checkInput(const ValueInfo& input, DataType type, const Shape& shape) {
  if (type == input.type && fits(input, shape)) return;
  const std::string advice = adviceFor(input, type, shape);
  refuse(std::format("input \"{}\" is {}, but the model takes {}{}", input.name, describe(type, shape),
                     describe(input), advice.empty() ? "" : "\n  " + advice));
}

Shape canonicalStrides(const Tensor& tensor) {
  if (tensor.isDense()) return {};
  Shape strides = denseStrides(tensor.shape());
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] != 1) strides[axis] = tensor.strides()[axis];
  }
  return strides;
}

/// Compares `tensor`, from `axis` on, with the dense elements at `expected`, and moves past them.
bool hasBytes(const Tensor& tensor, size_t axis, const std::byte* at, const std::byte*& expected) {
  const size_t bytes = sizeOf(tensor.type());
  if (axis == tensor.rank()) return std::memcmp(at, std::exchange(expected, expected + bytes), bytes) == 0;
  for (int64_t i = 0; i < tensor.shape()[axis]; ++i) {
    if (!hasBytes(tensor, axis + 1, at + i * tensor.strides()[axis] * static_cast<int64_t>(bytes), expected))
      return false;
  }
  return true;
}

bool hasValue(const Tensor& tensor, const Tensor& dense) {
  const auto* expected = static_cast<const std::byte*>(dense.rawData());
  return hasBytes(tensor, 0, static_cast<const std::byte*>(tensor.rawData()), expected);
}

void checkGiven(const Binder& inputs, const GivenExtents& given) {
  for (const auto& [name, shape] : given.shapes) {
    const ValueInfo& input = inputs.values()[inputs.positionOf(name)];
    elementCount(shape);
    checkInput(input, input.type, shape);
  }
  std::set<std::string> symbols;
  for (const ValueInfo& input : inputs.values()) {
    for (const Dimension& dimension : input.shape) {
      if (dimension.extent < 0 && !dimension.name.empty()) symbols.insert(dimension.name);
    }
  }
  for (const auto& [name, extent] : given.dims) {
    if (!symbols.contains(name))
      refuse(std::format("no input has a dimension \"{}\"; the model's symbolic dimensions: {}", name,
                         listOf(symbols)));
    if (extent < 0) refuse(std::format("dimension \"{}\" cannot be {}", name, extent));
  }
}

/// `given.dims`, and the symbolic dimensions that `given.shapes` imply.
std::map<std::string, int64_t> knownDims(const Binder& inputs, const GivenExtents& given) {
  std::map<std::string, int64_t> dims = given.dims;
  for (const auto& [name, shape] : given.shapes) {
    const ValueInfo& input = inputs.values()[inputs.positionOf(name)];
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (!input.shape[axis].name.empty()) dims.emplace(input.shape[axis].name, shape[axis]);
    }
  }
  return dims;
}

std::optional<Shape> resolve(const ValueInfo& input, const std::map<std::string, int64_t>& dims) {
  if (!input.hasShape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : input.shape) {
    if (dimension.extent < 0 && !dims.contains(dimension.name)) return std::nullopt;
    shape.push_back(dimension.extent < 0 ? dims.at(dimension.name) : dimension.extent);
  }
  return shape;
}

}  // namespace

std::string describe(const ValueInfo& value) {
  std::string text(nameOf(value.type));
  if (!value.hasShape) return text + "[...]";
  text += "[";
  for (const Dimension& dimension : value.shape) {
    if (&dimension != value.shape.data()) text += ",";
    text += dimension.extent >= 0    ? std::to_string(dimension.extent)
            : dimension.name.empty() ? "?"
                                     : dimension.name;
  }
  return text + "]";
}

Binder::Binder(std::vector<ValueInfo> values, std::string role)
    : values_(std::move(values)), role_(std::move(role)) {
  for (size_t position = 0; position < values_.size(); ++position)
    positions_.emplace(values_[position].name, position);
}

size_t Binder::positionOf(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const ValueInfo& value : values_) names.push_back(value.name);
  refuse(std::format("the model has no {0} \"{1}\"; its {0}s: {2}", role_, name, listOf(names)));
}

void Binder::bind(const NamedTensors& tensors, Bound& bound) const {
  bound.assign(values_.size(), nullptr);
  size_t next = 0;
  for (const auto& [name, tensor] : tensors) {
    const size_t position = next < values_.size() && values_[next].name == name ? next : positionOf(name);
    if (bound[position] != nullptr) refuse(std::format("{} \"{}\" is given twice", role_, name));
    if (!tensor.defined()) refuse(std::format("{} \"{}\" is an undefined tensor", role_, name));
    bound[position] = &tensor;
    next = position + 1;
  }
}

Signature signatureOf(std::span<const ValueInfo> inputs, const Bound& bound) {
  Signature signature(inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueInfo& input = inputs[position];
    if (bound[position] == nullptr) {
      if (input.hasDefault) continue;
      refuse(std::format("input \"{}\" is missing; the model takes {}", input.name, describe(input)));
    }
    const Tensor& tensor = *bound[position];
    checkInput(input, tensor.type(), tensor.shape());
    InputForm& form = signature[position];
    form = {.given = true, .shape = tensor.shape(), .strides = canonicalStrides(tensor)};
    if (input.decidesShape) {
      form.value = Tensor::allocate(tensor.type(), tensor.shape());
      form.value.copyFrom(tensor);
    }
  }
  return signature;
}

bool hasStrides(const Tensor& tensor, const Shape& canonical) {
  if (canonical.empty()) return tensor.isDense();
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] != 1 && tensor.strides()[axis] != canonical[axis]) return false;
  }
  return true;
}

bool hasSignature(std::span<const ValueInfo> inputs, const Bound& bound, const Signature& signature) {
  for (size_t position = 0; position < inputs.size(); ++position) {
    const InputForm& form = signature[position];
    const Tensor* tensor = bound[position];
    if (form.given != (tensor != nullptr)) return false;
    if (tensor == nullptr) continue;
    if (tensor->type() != inputs[position].type || tensor->shape() != form.shape) return false;
    if (!hasStrides(*tensor, form.strides) || (form.value.defined() && !hasValue(*tensor, form.value)))
      return false;
  }
  return true;
}

bool sameValue(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  return a.shape() == b.shape() && hasValue(a, b);
}

bool sameSignature(const Signature& a, const Signature& b) {
  return std::ranges::equal(a, b, [](const InputForm& x, const InputForm& y) {
    return x.given == y.given && x.shape == y.shape && x.strides == y.strides && sameValue(x.value, y.value);
  });
}

std::vector<std::string> disagreements(std::span<const ValueInfo> inputs, const Signature& signature) {
  std::map<std::string, std::pair<size_t, int64_t>> firstUses;
  std::vector<std::string> lines;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueInfo& input = inputs[position];
    const Shape& shape = signature[position].shape;
    for (size_t axis = 0; axis < std::min(input.shape.size(), shape.size()); ++axis) {
      const std::string& name = input.shape[axis].name;
      if (name.empty() || name == "?") continue;
      const auto [first, extent] = firstUses.try_emplace(name, position, shape[axis]).first->second;
      if (extent == shape[axis]) continue;
      lines.push_back(std::format(R"(dimension "{}" is {} in input "{}", but {} in input "{}")", name, extent,
                                  inputs[first].name, shape[axis], input.name));
    }
  }
  return lines;
}

DeclaredSignature declaredSignature(const Binder& inputs, const GivenExtents& given) {
  checkGiven(inputs, given);
  const auto dims = knownDims(inputs, given);
  Signature signature;
  for (const ValueInfo& input : inputs.values()) {
    InputForm& form = signature.emplace_back();
    const auto named = given.shapes.find(input.name);
    if (input.hasDefault && input.name != seedInputName && named == given.shapes.end()) continue;
    if (input.decidesShape)
      return {.whyOpen =
                  std::format("the values of input \"{}\" decide a shape\n  give that input", input.name)};
    const auto shape = named != given.shapes.end() ? named->second : resolve(input, dims);
    if (!shape) {
      return {.whyOpen =
                  std::format("input \"{}\" is {}, which leaves its shape open\n  give its shape (--shape), "
                              "or a value for each symbolic dimension (--dim)",
                              input.name, describe(input))};
    }
    form = {.given = true, .shape = *shape};
  }
  return {.signature = std::move(signature)};
}

}  // namespace warpweld
