find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
find_path(WARPWELD_TIFF_HEADERS tiffio.h NO_CACHE REQUIRED)
find_library(WARPWELD_TIFF tiff NO_CACHE REQUIRED)
warpweld_component(io PCH std USES warpweld_onnx warpweld_reference PNG::PNG JPEG::JPEG ZLIB::ZLIB
  ${WARPWELD_TIFF})
warpweld_use_headers(${WARPWELD_TIFF_HEADERS} tiff.cpp)
warpweld_sanitized_copy(io)
