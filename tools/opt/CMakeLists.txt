add_executable(warpweld-opt main.cpp)
target_link_libraries(warpweld-opt PRIVATE warpweld_passes MLIROptLib)
