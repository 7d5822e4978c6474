find_package(Catch2 3 REQUIRED CONFIG)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# ONNX's conformance cases come with its Python package.
if(NOT WARPWELD_ONNX_TEST_DATA)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
    OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(WARPWELD_ONNX_TEST_DATA ${onnx_package}/backend/test/data CACHE PATH "ONNX's conformance cases")
endif()

# The tests' own code is not shipped, and compiles sooner with less optimisation.
string(REPLACE -O3 -O1 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
warpweld_precompiled_header(tests ${mlir_headers} <random> <catch2/catch_test_macros.hpp>
  <catch2/generators/catch_generators.hpp> <catch2/matchers/catch_matchers_string.hpp>)
set(test_definitions WARPWELD_SOURCE_DIR="${PROJECT_SOURCE_DIR}" WARPWELD_BINARY_DIR="${PROJECT_BINARY_DIR}"
  WARPWELD_ONNX_TEST_DATA="${WARPWELD_ONNX_TEST_DATA}")

# Each folder's tests are an object library. They are linked together as warpweld-tests, and on their own
# as warpweld-tests-FOLDER, which is quicker to build while working on one part.
get_property(folders DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
set(components MLIRParser)
foreach(folder IN LISTS folders)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      list(APPEND components ${target})
    endif()
  endforeach()
endforeach()

add_executable(warpweld-tests ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(warpweld-tests PRIVATE ${components} Catch2::Catch2WithMain)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "^(aarch64|install|many_cores)/")
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE parts)
list(REMOVE_DUPLICATES parts)
foreach(part IN LISTS parts)
  set(own ${sources})
  list(FILTER own INCLUDE REGEX "^${part}/")
  add_library(warpweld_test_${part} OBJECT ${own})
  add_dependencies(warpweld_test_${part} warpweld_ir_generated)
  target_compile_definitions(warpweld_test_${part} PRIVATE ${test_definitions})
  target_precompile_headers(warpweld_test_${part} REUSE_FROM warpweld_pch_tests)
  target_link_libraries(warpweld-tests PRIVATE warpweld_test_${part})
  if(NOT part STREQUAL support)
    add_executable(warpweld-tests-${part} EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(warpweld-tests-${part} PRIVATE warpweld_test_${part}
      $<TARGET_NAME_IF_EXISTS:warpweld_test_support> ${components} Catch2::Catch2WithMain)
  endif()
endforeach()

# These tests have a program of their own, which takes the machine to have 64 cores.
file(GLOB many_cores CONFIGURE_DEPENDS many_cores/*.cpp)
add_library(warpweld_test_many_cores OBJECT ${many_cores})
add_dependencies(warpweld_test_many_cores warpweld_ir_generated)
target_precompile_headers(warpweld_test_many_cores REUSE_FROM warpweld_pch_tests)
add_executable(warpweld-tests-many-cores ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(warpweld-tests-many-cores PRIVATE warpweld_test_many_cores warpweld_test_numeric
  warpweld_test_support ${components} Catch2::Catch2WithMain)

# The tests that `./dev package` ships, which find their files from their own folder.
add_library(warpweld_packaged_conformance OBJECT EXCLUDE_FROM_ALL conformance/conformance_test.cpp)
add_dependencies(warpweld_packaged_conformance warpweld_ir_generated)
target_compile_definitions(warpweld_packaged_conformance PRIVATE
  WARPWELD_SOURCE_DIR="." WARPWELD_BINARY_DIR="." WARPWELD_ONNX_TEST_DATA="onnx")
target_precompile_headers(warpweld_packaged_conformance REUSE_FROM warpweld_pch_tests)
add_executable(warpweld-packaged-tests EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp
  "$<FILTER:$<TARGET_OBJECTS:warpweld_test_runtime>,INCLUDE,/runtime/gpu/>"
  "$<FILTER:$<TARGET_OBJECTS:warpweld_test_codegen>,INCLUDE,/codegen/gpu/>")
target_link_libraries(warpweld-packaged-tests PRIVATE warpweld_packaged_conformance warpweld_test_numeric
  warpweld_test_support ${components} Catch2::Catch2WithMain)

# ThreadSanitizer sees only the code that threads share. The linker takes the rest from the ordinary libraries.
file(GLOB shared_by_threads CONFIGURE_DEPENDS ../runtime/base/*.cpp ../runtime/cpu/*.cpp ../runtime/plan/*.cpp
  ../runtime/program/*.cpp ../runtime/tensor/*.cpp)
list(FILTER shared_by_threads EXCLUDE REGEX version)
add_executable(warpweld-races EXCLUDE_FROM_ALL runtime/program/threads_test.cpp ${shared_by_threads}
  ../codegen/cpu/backend.cpp ../codegen/cpu/machine.cpp ../compiler/ir/graph.cpp ../driver/compile/compile.cpp
  ../driver/compile/model_compiler.cpp ../driver/compile/shared_tables.cpp)
target_compile_options(warpweld-races PRIVATE -fsanitize=thread -gline-tables-only)
target_link_options(warpweld-races PRIVATE -fsanitize=thread)
target_link_libraries(warpweld-races PRIVATE warpweld::warpweld Catch2::Catch2WithMain)
target_precompile_headers(warpweld-races PRIVATE ${mlir_headers})
set_target_properties(warpweld-races PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# The declarations of CUDA's functions are compared with its headers, where those are at hand.
find_path(WARPWELD_CUDA_HEADERS nvrtc.h PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
if(WARPWELD_CUDA_HEADERS)
  set_source_files_properties(runtime/gpu/api_test.cpp PROPERTIES COMPILE_OPTIONS -isystem${WARPWELD_CUDA_HEADERS}
    COMPILE_DEFINITIONS WARPWELD_CUDA_STUB="${WARPWELD_CUDA_HEADERS}/../lib/stubs/libcuda.so")
endif()

# A process a shard rather than a process a case: starting up and loading the GPU compilers takes time.
set(shards 8)
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_test(NAME unit-${shard}
    COMMAND warpweld-tests --order rand --rng-seed 1 --shard-count ${shards} --shard-index ${index})
endforeach()

add_test(NAME many-cores COMMAND warpweld-tests-many-cores [many-cores])
add_test(NAME many-cores-numeric COMMAND warpweld-tests-many-cores --targets cpu [conv],[resize],[sampling],[sums])

# `./dev test` first builds the runtime for AArch64, which these run under qemu-user.
add_test(NAME aarch64 COMMAND warpweld-tests [aarch64])
add_test(NAME aarch64-numeric COMMAND warpweld-tests --targets aarch64 [numeric])
add_test(NAME aarch64-platform COMMAND ${PROJECT_SOURCE_DIR}/build-aarch64/emulate cortex-a53 platform-check)

add_subdirectory(lit)

# `./dev test` puts the Python of tools/environments/judges.txt on PATH.
add_test(NAME cli COMMAND python -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/cli
  --warpweld=$<TARGET_FILE:warpweld>)

add_test(NAME tools COMMAND python -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/tools)
set_tests_properties(tools PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools)

# The system's compiler cannot link to code that needs a sanitizer's runtime.
if(NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_test(NAME install COMMAND ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/install)
  set_tests_properties(install PROPERTIES ENVIRONMENT WARPWELD_BUILD=${PROJECT_BINARY_DIR})

  # The code that handles raw memory and users' files is tested under ASan and UBSan too: the runtime, and the
  # readers of tensors and pictures. Tests that count allocations or measure memory need the usual allocator.
  add_executable(warpweld-sanitized ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(warpweld-sanitized PRIVATE warpweld_runtime_sanitized warpweld_io_sanitized warpweld_cli)
  add_executable(warpweld-tests-sanitized ${PROJECT_BINARY_DIR}/empty.cpp
    "$<FILTER:$<TARGET_OBJECTS:warpweld_test_runtime>,EXCLUDE,allocation_count|program_test|memory_test>")
  target_link_libraries(warpweld-tests-sanitized PRIVATE warpweld_runtime_sanitized warpweld_io_sanitized
    warpweld_test_support ${components} Catch2::Catch2WithMain)
  set_target_properties(warpweld-sanitized warpweld-tests-sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME sanitized-runtime COMMAND warpweld-tests-sanitized)
  add_test(NAME sanitized-files WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/cli
    COMMAND python -m pytest -q -p no:cacheprovider test_files.py test_formats.py test_pictures.py test_saved.py
      --warpweld=$<TARGET_FILE:warpweld-sanitized>)
  set_tests_properties(sanitized-runtime sanitized-files PROPERTIES ENVIRONMENT
    "ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1;UBSAN_OPTIONS=print_stacktrace=1")
endif()

add_test(NAME random-graphs-cpu COMMAND warpweld-random-graphs --count 250)
add_test(NAME random-graphs-symbolic COMMAND warpweld-random-graphs --seed 4000 --count 120 --symbolic)
add_test(NAME random-graphs-from-data COMMAND warpweld-random-graphs --seed 6000 --count 80 --from-data)
add_test(NAME random-graphs-onnxruntime COMMAND warpweld-random-graphs --seed 3000 --count 250 --against onnxruntime)
add_test(NAME random-graphs-cuda COMMAND warpweld-random-graphs --seed 1000 --count 15 --target cuda --emulate)
add_test(NAME random-graphs-hip COMMAND warpweld-random-graphs --seed 2000 --count 15 --target hip --emulate)
add_test(NAME random-graphs-symbolic-cuda
  COMMAND warpweld-random-graphs --seed 5000 --count 10 --symbolic --target cuda --emulate)

# A test that cannot run fails. Catch2 and pytest both count what they skip in these words.
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES FAIL_REGULAR_EXPRESSION "[0-9]+ skipped")
