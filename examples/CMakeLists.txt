# This folder also builds on its own, against an installed Warpweld.
cmake_minimum_required(VERSION 3.16...3.29)
if(NOT TARGET warpweld::warpweld)
  project(warpweld_examples LANGUAGES C CXX)
  find_package(warpweld 0.1 REQUIRED)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  enable_testing()
endif()

add_executable(warpweld-demo demo/demo.cpp)
target_link_libraries(warpweld-demo PRIVATE warpweld::warpweld)
add_test(NAME example-demo COMMAND warpweld-demo ${CMAKE_CURRENT_SOURCE_DIR}/demo/enhance.onnxtxt
  ${CMAKE_CURRENT_SOURCE_DIR}/demo/photo.jpg ${CMAKE_CURRENT_BINARY_DIR}/demo.png)

add_executable(warpweld-embed embed/embed.cpp)
target_link_libraries(warpweld-embed PRIVATE warpweld::warpweld)
add_test(NAME example-embed COMMAND warpweld-embed)

add_custom_command(OUTPUT enhance.ww DEPENDS demo/enhance.onnxtxt warpweld::command
  COMMAND warpweld::command compile ${CMAKE_CURRENT_SOURCE_DIR}/demo/enhance.onnxtxt
    --shape photo=1x3x360x640 --arch x86-64-v2,x86-64-v3 -o enhance.ww)
add_executable(warpweld-deploy deploy/deploy.cpp ${CMAKE_CURRENT_BINARY_DIR}/enhance.ww)
target_link_libraries(warpweld-deploy PRIVATE warpweld::runtime)
add_test(NAME example-deploy COMMAND warpweld-deploy enhance.ww)
set_tests_properties(example-deploy PROPERTIES PASS_REGULAR_EXPRESSION "gave float32.1,3,180,320., from 0.2 to 0.2")

add_executable(warpweld-sharpen c/sharpen.c)
target_link_libraries(warpweld-sharpen PRIVATE warpweld::warpweld)
add_test(NAME example-c COMMAND warpweld-sharpen sharpen.ww)
set_tests_properties(example-c PROPERTIES PASS_REGULAR_EXPRESSION "sharp: 1 -3 9 5")
