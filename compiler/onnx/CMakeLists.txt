warpweld_component(onnx PCH mlir
  USES warpweld_ir warpweld_reference ONNX::onnx ONNX::onnx_proto $<LINK_ONLY:protobuf::libprotobuf>)
