warpweld_component(cpu PCH mlir USES warpweld_kernel warpweld_llvm)
