add_executable(warpweld-demo demo/demo.cpp)
target_link_libraries(warpweld-demo PRIVATE warpweld::warpweld)
add_test(NAME example-demo COMMAND warpweld-demo ${CMAKE_CURRENT_SOURCE_DIR}/demo/enhance.onnxtxt
  ${CMAKE_CURRENT_SOURCE_DIR}/demo/photo.jpg ${CMAKE_CURRENT_BINARY_DIR}/demo.png)

add_executable(warpweld-embed embed/embed.cpp)
target_link_libraries(warpweld-embed PRIVATE warpweld::warpweld)
add_test(NAME example-embed COMMAND warpweld-embed)
