# The provider is a part of libwarpweld, with which it shares a private copy of protobuf.
warpweld_component(provider PCH std USES warpweld_pipeline warpweld_io)
target_include_directories(warpweld_provider SYSTEM PRIVATE ${WARPWELD_ONNXRUNTIME_HEADERS})
