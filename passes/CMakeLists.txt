warpweld_component(passes PCH mlir USES warpweld_ir warpweld_reference)
