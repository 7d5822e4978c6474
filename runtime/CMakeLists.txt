warpweld_component(runtime PCH std USES Threads::Threads dlpack::dlpack ${CMAKE_DL_LIBS} ${WARPWELD_CPU_FEATURES})
warpweld_use_headers(${WARPWELD_CPU_FEATURES_HEADERS} platform/x86_64.cpp)
set_source_files_properties(program/version.cpp PROPERTIES COMPILE_DEFINITIONS WARPWELD_VERSION="${PROJECT_VERSION}")

# FlatBuffers and xxHash are used through their headers alone.
find_package(flatbuffers REQUIRED CONFIG)
find_path(WARPWELD_XXHASH_HEADERS xxhash.h REQUIRED)
add_custom_command(OUTPUT saved/index_generated.h DEPENDS saved/index.fbs
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o saved ${CMAKE_CURRENT_SOURCE_DIR}/saved/index.fbs)
add_custom_target(warpweld_index_generated DEPENDS saved/index_generated.h)
add_dependencies(warpweld_runtime warpweld_index_generated)
target_include_directories(warpweld_runtime SYSTEM PRIVATE ${WARPWELD_XXHASH_HEADERS}
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
warpweld_sanitized_copy(runtime)
