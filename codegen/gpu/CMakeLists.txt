warpweld_component(gpu PCH std USES warpweld_kernel)
