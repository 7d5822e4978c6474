# The shared libraries, the command that links to them, and what `cmake --install` does.
include(CMakePackageConfigHelpers)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(WARPWELD_PATCHELF patchelf REQUIRED)
find_program(WARPWELD_READELF NAMES llvm-readelf readelf REQUIRED)

# Link to warpweld_portable to need no libstdc++ newer than GCC 12's, whatever the toolchain has. The linker sees
# a stub with that version's symbols, and takes the few newer functions from the toolchain's static library.
add_library(warpweld_portable INTERFACE)
foreach(kind so a)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.${kind}
    OUTPUT_VARIABLE libstdcxx_${kind} OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
add_custom_command(OUTPUT stub.s stub.map DEPENDS old_libstdcxx.py
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/old_libstdcxx.py ${WARPWELD_READELF} ${libstdcxx_so})
add_custom_command(OUTPUT stub.so DEPENDS stub.s stub.map
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib stub.s -o stub.so
    -Wl,-soname,libstdc++.so.6,--version-script=stub.map)
add_custom_target(warpweld_old_libstdcxx DEPENDS stub.so)
add_library(warpweld_streams OBJECT streams.cpp)
add_dependencies(warpweld_streams warpweld_old_libstdcxx)
target_link_libraries(warpweld_portable INTERFACE warpweld_streams $<TARGET_OBJECTS:warpweld_streams>
  -Wl,${CMAKE_CURRENT_BINARY_DIR}/stub.so ${libstdcxx_a})
target_link_options(warpweld_portable INTERFACE -nostdlib++ LINKER:--as-needed
  $<$<CONFIG:Release>:LINKER:--strip-debug>)

# The libraries' file names hold the version of the C ABI, which is stable. The C++ symbols have the release's
# version, so the loader refuses a C++ program that was built for another.
set(abi_version 0.1)
configure_file(exports.map exports.map @ONLY)

# shared_library(TARGET FILE NAME COMPONENT...): all of the static COMPONENTs, with only the public API exported.
function(shared_library target file name)
  add_library(${target} SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${name}
    SOVERSION ${abi_version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  # As objects, since the linker hides all that comes from an archive.
  foreach(component IN LISTS ARGN)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:warpweld_${component}>)
    target_link_libraries(${target} PRIVATE warpweld_${component})
  endforeach()
  target_link_libraries(${target} PRIVATE warpweld_portable)
  # A library calls its own functions, also where the other one is loaded too. It is never unloaded, since its
  # threads live on.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
    LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/warpweld/third_party>)
  file(CONFIGURE OUTPUT ${file}.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..

Name: @file@
Description: Warpweld's C API
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/include -I${prefix}/include/warpweld/third_party
Libs: -L${prefix}/lib -l@file@
]])
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file}.pc DESTINATION lib/pkgconfig COMPONENT development)
endfunction()

shared_library(warpweld_shared warpweld warpweld runtime onnx pipeline verify tune io c_running
  c_compiling provider)
shared_library(warpweld_shared_runtime warpweld_runtime runtime runtime c_running)
add_library(warpweld::runtime ALIAS warpweld_shared_runtime)

add_executable(warpweld_command $<TARGET_OBJECTS:warpweld_cli>)
target_link_libraries(warpweld_command PRIVATE warpweld_shared warpweld_portable)
set_target_properties(warpweld_command PROPERTIES OUTPUT_NAME warpweld EXPORT_NAME command LINKER_LANGUAGE CXX
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(warpweld::command ALIAS warpweld_command)

add_custom_target(warpweld_installed)
add_dependencies(warpweld_installed warpweld_shared warpweld_shared_runtime warpweld_command)

# make_relocatable(TARGET FOLDER COMPONENT): see relocate.py.
function(make_relocatable target folder component)
  install(CODE "
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
    execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE added OUTPUT_STRIP_TRAILING_WHITESPACE
      COMMAND [[${Python3_EXECUTABLE}]] [[${CMAKE_CURRENT_SOURCE_DIR}/relocate.py]]
        --patchelf [[${WARPWELD_PATCHELF}]] --readelf [[${WARPWELD_READELF}]] [[$<TARGET_FILE:${target}>]]
        \"\$ENV{DESTDIR}\${prefix}/${folder}/$<TARGET_FILE_NAME:${target}>\")
    list(TRANSFORM added PREPEND \"\${prefix}/${folder}/\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${added})"
    COMPONENT ${component})
endfunction()

install(TARGETS warpweld_shared warpweld_command EXPORT warpweld
  RUNTIME DESTINATION bin COMPONENT runtime
  LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
make_relocatable(warpweld_shared lib runtime)
make_relocatable(warpweld_command bin runtime)
install(TARGETS warpweld_shared_runtime EXPORT warpweld
  LIBRARY DESTINATION lib COMPONENT small_runtime NAMELINK_COMPONENT development)
make_relocatable(warpweld_shared_runtime lib small_runtime)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/warpweld DESTINATION include COMPONENT development)
find_file(WARPWELD_DLPACK_HEADER dlpack/dlpack.h REQUIRED)
install(FILES ${WARPWELD_DLPACK_HEADER} DESTINATION include/warpweld/third_party/dlpack COMPONENT development)
install(FILES ${PROJECT_SOURCE_DIR}/runtime/saved/index.fbs DESTINATION share/warpweld COMPONENT development)
install(EXPORT warpweld NAMESPACE warpweld:: FILE warpweld-config.cmake DESTINATION lib/cmake/warpweld
  COMPONENT development)
write_basic_package_version_file(warpweld-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/warpweld-config-version.cmake DESTINATION lib/cmake/warpweld
  COMPONENT development)
