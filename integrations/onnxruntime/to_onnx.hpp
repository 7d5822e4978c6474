#pragma once

// Writes nodes of ONNX Runtime's graph as an ONNX model, which is the form that the importer takes.

#include <onnx/onnx_pb.h>

#include <span>
#include <vector>

#include "integrations/onnxruntime/ort.hpp"

namespace warpweld::provider {

/// The values that a node reads: its inputs, and what its subgraphs take from around them.
std::vector<Ort::ConstValueInfo> valuesReadBy(Ort::ConstNode node);

/// The node's outputs, without those that are omitted.
std::vector<Ort::ConstValueInfo> valuesWrittenBy(Ort::ConstNode node);

bool isTensor(Ort::ConstValueInfo value);

/// The size of a constant initializer, and 0 for any other value.
size_t constantBytes(Ort::ConstValueInfo value);

/// A model of `nodes`, which are in topological order. Its inputs are all that the nodes read from outside,
/// except for constants of up to `largestConstant` bytes, which it holds. Throws an Unsupported error for
/// an attribute or a constant that it cannot hold.
onnx::ModelProto toOnnx(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                        std::span<const Ort::ConstValueInfo> outputs, size_t largestConstant = SIZE_MAX);

}  // namespace warpweld::provider
