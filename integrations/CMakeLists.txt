# The C API is two libraries, since the small runtime has only the first.
foreach(part running compiling)
  add_library(warpweld_c_${part} STATIC c/${part}.cpp)
  target_precompile_headers(warpweld_c_${part} REUSE_FROM warpweld_pch_std)
endforeach()
target_link_libraries(warpweld_c_running PUBLIC warpweld_runtime)
target_link_libraries(warpweld_c_compiling PUBLIC warpweld_c_running warpweld_pipeline)

add_subdirectory(onnxruntime)
