warpweld_component(kernel PCH mlir USES warpweld_ir)
