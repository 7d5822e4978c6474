warpweld_component(verify PCH mlir USES warpweld_pipeline)
