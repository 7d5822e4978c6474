// Convolutions.

#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value conv(const Node& node) { return addBias(node, 2, convolve(node, node.input(0), node.input(1))); }

Value convTranspose(const Node& node) {
  return addBias(node, 2, convolve(node, node.input(0), node.input(1), /*transposed=*/true));
}

}  // namespace

void addConvolutions(Registry& registry) {
  registry.add("Conv", conv);
  registry.add("ConvTranspose", convTranspose);
}

}  // namespace warpweld::importer
