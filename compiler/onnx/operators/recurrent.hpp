#pragma once

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

/// Multiplies `x` by one direction's part of the node's input `weights`, which is 1 for W and 2 for R. The
/// last axis of the result holds all the gates.
using WeightProduct = std::function<Value(Value x, size_t weights, int64_t direction)>;

/// An LSTM with `hidden` units whose weights have a form of their own. Its other inputs are those of ONNX's.
Values lstm(const Node& node, int64_t hidden, const WeightProduct& product);

}  // namespace warpweld::importer
