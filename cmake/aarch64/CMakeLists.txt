# The runtime library for AArch64, and the program that the tests run it with. `./dev aarch64` builds this project.
cmake_minimum_required(VERSION 3.29)

set(WARPWELD_AARCH64 "" CACHE PATH "An environment with the packages of tools/environments/aarch64.txt")
set(triple aarch64-conda-linux-gnu)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT ${WARPWELD_AARCH64}/${triple}/sysroot)
set(CMAKE_CXX_COMPILER clang++)
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN ${WARPWELD_AARCH64})
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_LINKER_TYPE LLD)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
file(STRINGS ${root}/CMakeLists.txt version REGEX "^project")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(warpweld_aarch64 VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_program(CCACHE ccache REQUIRED)
set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
add_compile_options(-O2 -DNDEBUG -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -ffunction-sections)
add_link_options(LINKER:--gc-sections LINKER:--strip-debug)
include_directories(${root} ${root}/include)

# DLPack, FlatBuffers and xxHash are used through their headers alone, so the host's serve.
find_path(WARPWELD_HEADERS flatbuffers/flatbuffers.h REQUIRED)
find_program(WARPWELD_FLATC flatc REQUIRED)
add_custom_command(OUTPUT runtime/saved/index_generated.h DEPENDS ${root}/runtime/saved/index.fbs
  COMMAND ${WARPWELD_FLATC} --cpp --scoped-enums -o runtime/saved ${root}/runtime/saved/index.fbs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/runtime/*.cpp)
add_library(warpweld_runtime SHARED ${sources} runtime/saved/index_generated.h)
target_include_directories(warpweld_runtime SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_compile_options(warpweld_runtime PRIVATE -idirafter${WARPWELD_HEADERS})
set_source_files_properties(${root}/runtime/program/version.cpp PROPERTIES
  COMPILE_DEFINITIONS WARPWELD_VERSION="${PROJECT_VERSION}")
set_target_properties(warpweld_runtime PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
configure_file(${root}/cmake/install/exports.map exports.map @ONLY)
target_link_options(warpweld_runtime PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map
  LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--no-undefined)

add_executable(runner ${root}/test/aarch64/runner.cpp)
target_link_libraries(runner PRIVATE warpweld_runtime)
add_executable(platform-check ${root}/test/aarch64/platform_check.cpp ${root}/runtime/platform/aarch64.cpp
  ${root}/runtime/base/float_mode.cpp)

# `emulate PROCESSOR PROGRAM` runs one of these programs.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} --target=${triple} --gcc-toolchain=${WARPWELD_AARCH64}
  -print-file-name=libstdc++.so.6 OUTPUT_VARIABLE libstdcxx OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET libstdcxx PARENT_PATH libraries)
file(GENERATE OUTPUT emulate CONTENT "#!/bin/sh
exec '${WARPWELD_AARCH64}/bin/qemu-execve-aarch64' -L '${CMAKE_SYSROOT}' -E 'LD_LIBRARY_PATH=${libraries}' \\
  -cpu \"$1\" '${PROJECT_BINARY_DIR}'/\"$2\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
