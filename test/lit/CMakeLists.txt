find_program(LIT lit REQUIRED)
find_program(FILECHECK FileCheck HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../libexec/llvm REQUIRED)
add_test(NAME lit COMMAND ${LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR}
  --param opt=$<TARGET_FILE:warpweld-opt> --param filecheck=${FILECHECK} --param work=${CMAKE_CURRENT_BINARY_DIR})
