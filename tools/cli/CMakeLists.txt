find_package(CLI11 REQUIRED CONFIG)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# A library first, since an executable's own sources cannot share the libraries' precompiled header.
add_library(warpweld_cli OBJECT ${sources})
target_link_libraries(warpweld_cli PUBLIC warpweld::warpweld PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_precompile_headers(warpweld_cli REUSE_FROM warpweld_pch_std)
add_executable(warpweld)
target_link_libraries(warpweld PRIVATE warpweld_cli)
