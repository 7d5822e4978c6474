cmake_minimum_required(VERSION 3.29)
project(warpweld VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/components.cmake)
enable_testing()

add_subdirectory(runtime)
add_subdirectory(compiler/ir)
add_subdirectory(compiler/reference)
add_subdirectory(compiler/builder)
add_subdirectory(compiler/onnx)
add_subdirectory(passes)
add_subdirectory(codegen/kernel)
add_subdirectory(codegen/cpu)
add_subdirectory(codegen/gpu)
add_subdirectory(driver/compile)
add_subdirectory(driver/io)
add_subdirectory(driver/verify)
add_subdirectory(driver/tune)
add_subdirectory(integrations)

# All that the public headers declare.
add_library(warpweld_api INTERFACE)
add_library(warpweld::warpweld ALIAS warpweld_api)
target_include_directories(warpweld_api INTERFACE include)
target_compile_features(warpweld_api INTERFACE cxx_std_20)
target_link_libraries(warpweld_api INTERFACE warpweld_pipeline warpweld_verify warpweld_tune warpweld_io
  warpweld_c_compiling)

add_subdirectory(tools)
add_subdirectory(cmake/install)
# SKBUILD is set when pip builds the wheel.
if(NOT SKBUILD)
  add_subdirectory(examples)
  add_subdirectory(test)
endif()
# An ordinary Python cannot load a library that is built with a sanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_subdirectory(python)
endif()
