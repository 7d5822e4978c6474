add_executable(warpweld-floor floor.cpp)
target_link_libraries(warpweld-floor PRIVATE warpweld_runtime)
