// Operators of the default domain that are no longer, or never were, part of ONNX, and that ONNX Runtime
// runs.

#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value affine(const Node& node, Value x) { return node.attr("alpha", 1.0) * x + node.attr("beta", 0.0); }

Value scaledTanh(const Node& node, Value x) {
  return node.attr("alpha", 1.0) * tanh(node.attr("beta", 1.0) * x);
}

Value parametricSoftplus(const Node& node, Value x) {
  return node.attr("alpha", 1.0) * node.call("Softplus", {node.attr("beta", 1.0) * x});
}

Value imageScaler(const Node& node, Value x) {
  const Value scaled = x * node.attr("scale", 1.0);
  const auto bias = node.attr("bias", std::vector<double>());
  if (bias.empty()) return scaled;
  if (!requireEqual(x.extent(1), std::ssize(bias)))
    invalid(std::format("it has {} biases for {}", bias.size(), x.describe()));
  return scaled + placeAt(node.graph().constant(x.type(), {std::ssize(bias)}, bias), 1, x.rank());
}

/// `border` is (left, top, right, bottom). `scale`, if it is given, is the result's height and width.
Value crop(const Node& node) {
  const Value x = node.input(0, 4);
  const auto border = node.attr<Shape>("border");
  const Shape size = node.attr("scale", Shape());
  const auto isSane = [](int64_t amount) { return amount >= 0 && amount <= INT32_MAX; };
  const std::string misfit = std::format("the border {} and the size {} do not fit {}", describe(border),
                                         describe(size), x.describe());
  if (border.size() != 4 || (!size.empty() && size.size() != 2) || !llvm::all_of(border, isSane) ||
      !llvm::all_of(size, isSane))
    invalid(misfit);
  Value y = x;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Extent rest = x.extent(axis + 2) - border[1 - axis];
    const Extent count = size.empty() ? rest - border[3 - axis] : size[axis];
    if (!requireAtLeast(count, 0) || !requireAtLeast(rest, count)) invalid(misfit);
    y = slice(y, axis + 2, border[1 - axis], count);
  }
  return y;
}

}  // namespace

void addEarlyOperators(Registry& registry) {
  registry.addFormula("Affine", affine).takes(1, "alpha beta");
  registry.addFormula("ScaledTanh", scaledTanh).takes(1, "alpha beta");
  registry.addFormula("ParametricSoftplus", parametricSoftplus).takes(1, "alpha beta");
  registry.addFormula("Scale", [](const Node& node, Value x) { return x * node.attr("scale", 1.0); })
      .takes(1, "scale");
  registry.addFormula("ImageScaler", imageScaler).takes(1, "bias scale");
  registry.add("Crop", crop).takes(1, "border scale");
  registry
      .add("DynamicSlice", [](const Node& node) { return node.call("Slice", node.items()); },
           {.constant = {1, 2, 3}})
      .takes(4);
  // A file that ONNX Runtime saved for a GPU has these where it moved a tensor.
  for (const char* name : {"MemcpyFromHost", "MemcpyToHost"})
    registry.add(name, [](const Node& node) { return Items{node.item(0)}; }).takes(1);
}

}  // namespace warpweld::importer
