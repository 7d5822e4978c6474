warpweld_component(tune PCH mlir USES warpweld_verify nlohmann_json::nlohmann_json)
