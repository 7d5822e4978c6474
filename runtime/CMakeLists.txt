warpweld_component(runtime PCH std USES Threads::Threads dlpack::dlpack ${CMAKE_DL_LIBS})
set_source_files_properties(routine.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS WARPWELD_VERSION="${PROJECT_VERSION}")
