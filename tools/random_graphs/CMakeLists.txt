# A library first, since an executable's own sources cannot share the libraries' precompiled header.
add_library(warpweld_random_graphs OBJECT draft.cpp image_steps.cpp main.cpp portable.cpp steps.cpp
  ../../test/support/data_extents.cpp)
target_link_libraries(warpweld_random_graphs PUBLIC warpweld_verify)
target_precompile_headers(warpweld_random_graphs REUSE_FROM warpweld_pch_mlir)
add_executable(warpweld-random-graphs)
target_link_libraries(warpweld-random-graphs PRIVATE warpweld_random_graphs)
