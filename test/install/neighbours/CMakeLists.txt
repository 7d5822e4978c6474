cmake_minimum_required(VERSION 3.16)
project(neighbours LANGUAGES CXX)
find_package(warpweld REQUIRED)
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_library(SHARED_LLVM LLVM REQUIRED)

add_executable(neighbours neighbours.cpp)
target_link_libraries(neighbours PRIVATE ONNX::onnx protobuf::libprotobuf ${SHARED_LLVM} warpweld::warpweld)
