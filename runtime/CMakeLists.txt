warpweld_component(runtime PCH std USES Threads::Threads dlpack::dlpack ${CMAKE_DL_LIBS})
