# Every build compiles these, so that they keep up with the code. Only the sanitize preset links them.
foreach(name importer tensors)
  add_library(warpweld_fuzz_${name} OBJECT ${name}.cpp)
  target_link_libraries(warpweld_fuzz_${name} PUBLIC warpweld_io)
  target_precompile_headers(warpweld_fuzz_${name} REUSE_FROM warpweld_pch_mlir)
  if(WARPWELD_FUZZ)
    add_executable(warpweld-fuzz-${name} EXCLUDE_FROM_ALL)
    target_link_libraries(warpweld-fuzz-${name} PRIVATE warpweld_fuzz_${name} warpweld_passes protobuf::libprotobuf)
    target_link_options(warpweld-fuzz-${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()
target_sources(warpweld_fuzz_importer PRIVATE mutator.cpp)

if(WARPWELD_FUZZ)
  foreach(library ir onnx io)
    # What -fsanitize=fuzzer-no-link does, in a form that suits the shared precompiled headers.
    target_compile_options(warpweld_${library} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endif()
