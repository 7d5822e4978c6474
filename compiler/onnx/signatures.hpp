#pragma once

#include <string>

#include "compiler/onnx/source.hpp"

namespace warpweld::importer {

/// The newest version of ONNX's own operators that Warpweld implements.
inline constexpr int64_t newestOpset = 29;

/// How the node departs from its operator's signature, such as by an unknown attribute. Empty if it does not.
/// `opset` is the version of ONNX's own operators.
std::string checkSignature(const NodeDef& node, int64_t opset);

}  // namespace warpweld::importer
