warpweld_component(verify PCH mlir USES warpweld_pipeline nlohmann_json::nlohmann_json)
