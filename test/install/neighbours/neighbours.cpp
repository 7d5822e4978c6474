// A process with its own protobuf, ONNX and LLVM, whose symbols have the names of those inside Warpweld.

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <array>
#include <iostream>

#include <warpweld/warpweld.hpp>

int main() {
  LLVMInitializeX86TargetInfo();
  LLVMModuleRef module = LLVMModuleCreateWithName("ours");

  onnx::ModelProto proto;
  const char* text = R"(<ir_version: 10, opset_import: ["" : 22]>
    g (float[3] x) => (float[3] y) { y = MeanVarianceNormalization<axes = [0]>(x) })";
  if (!onnx::OnnxParser::Parse(proto, text).IsOK()) return 1;
  // The process's ONNX forgets its operators, and Warpweld's still knows them.
  if (onnx::OpSchemaRegistry::Schema("MeanVarianceNormalization") == nullptr) return 1;
  onnx::OpSchemaRegistry::OpSchemaDeregisterAll();
  if (onnx::OpSchemaRegistry::Schema("MeanVarianceNormalization") != nullptr) return 1;

  const auto model = warpweld::Model::fromBytes(proto.SerializeAsString());
  const std::array<float, 3> x{1, 4, 7};
  const auto y =
      warpweld::compile(model, {.cache = false}).run({{"x", warpweld::Tensor::view(x.data(), {3})}})[0];
  std::cout << y.data<float>()[2] << "\n";

  try {
    warpweld::Model::fromBytes("no model");
  } catch (const warpweld::Error& error) {
    std::cout << "refused, with " << std::uncaught_exceptions() << " exceptions in flight\n";
  }
  size_t length = 0;
  std::cout << LLVMGetModuleIdentifier(module, &length) << "\n";
  LLVMDisposeModule(module);
}
