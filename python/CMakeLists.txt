find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

# Debian keeps a part of Python's headers here, which the toolchain's own system root hides.
add_compile_options(-idirafter/usr/include)

nanobind_add_module(warpweld-python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN warpweld
  native/module.cpp native/tensors.cpp native/without_gil.cpp)
target_link_libraries(warpweld-python PRIVATE warpweld_shared warpweld_portable)
set_target_properties(warpweld-python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/warpweld)

if(SKBUILD)
  install(TARGETS warpweld-python DESTINATION . COMPONENT python)
  # Not INSTALL_RPATH, since the toolchain's compiler adds its own folder to that.
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${WARPWELD_PATCHELF}]] --set-rpath [[$ORIGIN/lib]]
    \"\${CMAKE_INSTALL_PREFIX}/$<TARGET_FILE_NAME:warpweld-python>\")" COMPONENT python)
  install(FILES ${WARPWELD_NOTICE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  return()
endif()

# Links make build/python/warpweld a whole package, which `./dev exec python` can import.
file(GLOB sources CONFIGURE_DEPENDS warpweld/*)
list(FILTER sources EXCLUDE REGEX "__pycache__")
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/warpweld)
add_dependencies(warpweld-python warpweld)
foreach(source IN LISTS sources ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${CMAKE_CURRENT_BINARY_DIR}/warpweld/${name} SYMBOLIC)
endforeach()

# The manual's test is here, since it runs Python code too. `./dev test` puts the Python of
# tools/environments/judges.txt on PATH.
set(pytest python -m pytest -q -p no:cacheprovider)
add_test(NAME python COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/test/python)
add_test(NAME docs COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/test/docs --programs=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  --library=$<TARGET_FILE:warpweld_shared> --compiler=${CMAKE_CXX_COMPILER})
set_tests_properties(python docs PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
  FAIL_REGULAR_EXPRESSION "[0-9]+ skipped")

# The integrations are tested as users get them: from the wheel, with its entry points and private libraries.
set(site ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME integrations-wheel COMMAND ${Python_EXECUTABLE} -m pip install --quiet --no-build-isolation --no-index
  --no-deps --upgrade --target ${site} ${PROJECT_SOURCE_DIR})
add_test(NAME integrations COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/test/integrations)
set_tests_properties(integrations-wheel PROPERTIES FIXTURES_SETUP wheel)
set_tests_properties(integrations PROPERTIES FIXTURES_REQUIRED wheel ENVIRONMENT PYTHONPATH=${site}
  FAIL_REGULAR_EXPRESSION "[0-9]+ skipped")
