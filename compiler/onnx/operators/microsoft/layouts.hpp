#pragma once

#include "compiler/onnx/operators/window.hpp"

namespace warpweld::importer::microsoft {

/// Views [N, ..., C] as [N, C, ...].
inline Value toChannelsFirst(Value x) {
  return transpose(x, joined({0, x.rank() - 1}, axisRange(1, x.rank() - 1)));
}

/// Views [N, C, ...] as [N, ..., C].
inline Value toChannelsLast(Value x) {
  return transpose(x, joined(joined({0}, axisRange(2, x.rank())), {1}));
}

/// Applies `operation`, which takes and gives [N, C, ...], to a tensor that may have its channels last.
template <typename Operation>
Value inLayout(bool isChannelsLast, Value x, const Operation& operation) {
  return isChannelsLast ? toChannelsLast(operation(toChannelsFirst(x))) : operation(x);
}

}  // namespace warpweld::importer::microsoft
