#pragma once

#include <cstddef>

/// The functions of NVRTC and hiprtc that take the same arguments: the table's name for each, its two
/// symbols, its result and its parameters. The tests compare them with nvrtc.h.
// clang-format off
#define WARPWELD_RTC_FUNCTIONS(X)                                                                            \
  X(version, nvrtcVersion, hiprtcVersion, int, (int*, int*))                                                 \
  X(describe, nvrtcGetErrorString, hiprtcGetErrorString, const char*, (int))                                 \
  X(create, nvrtcCreateProgram, hiprtcCreateProgram, int,                                                    \
    (void**, const char*, const char*, int, const char* const*, const char* const*))                         \
  X(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, int, (void**))                                       \
  X(compile, nvrtcCompileProgram, hiprtcCompileProgram, int, (void*, int, const char* const*))               \
  X(logSize, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, int, (void*, size_t*))                         \
  X(log, nvrtcGetProgramLog, hiprtcGetProgramLog, int, (void*, char*))                                       \
  X(codeSize, nvrtcGetCUBINSize, hiprtcGetCodeSize, int, (void*, size_t*))                                   \
  X(code, nvrtcGetCUBIN, hiprtcGetCode, int, (void*, char*))
// clang-format on
