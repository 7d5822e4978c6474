#pragma once

// Converts the plain structs of source.hpp to ONNX's protobuf messages. `serializeModel` is in proto.hpp.

#include "compiler/onnx/source.hpp"

namespace onnx {
class NodeProto;
class ValueInfoProto;
}  // namespace onnx

namespace warpweld::importer {

void writeNode(const NodeDef& node, onnx::NodeProto& proto);
void writeValueInfo(const ValueInfo& info, onnx::ValueInfoProto& proto);

}  // namespace warpweld::importer
