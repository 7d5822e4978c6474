#pragma once

#include <string_view>

/// The interface between the emulator and the modules that it runs. It is a macro, so that one text is both
/// compiled here and pasted into each module's source.
// clang-format off
#define WARPWELD_EMULATOR_ABI(X) X(                                                                          \
  struct ww_place { unsigned x, y, z; };                                                                     \
  struct ww_machine {                                                                                        \
    ww_place thread, block;                                                                                  \
    void (*barrier)();                                                                                       \
    /* Waits for the warp, and returns what each of its lanes gave, ww_lane_bytes apart. */                  \
    const char* (*exchange)(const void* mine, unsigned bytes);                                               \
    void (*misaligned)();                                                                                    \
  };                                                                                                         \
  constexpr unsigned ww_lane_bytes = 64;                                                                     \
  struct ww_entry {                                                                                          \
    void (*run)(void* const* arguments);                                                                     \
    ww_machine* machine;                                                                                     \
    char* sharedBegin;                                                                                       \
    char* sharedEnd;                                                                                         \
    unsigned pointers, threads;                                                                              \
    /* 0 if the kernel never waits for another thread. */                                                    \
    unsigned warpSize;                                                                                       \
    /* The int64 in a parameter after the pointers. Its argument is the address of the first. */             \
    unsigned scalars;                                                                                        \
  };                                                                                                         \
  struct ww_counter {                                                                                        \
    /* If set, it is told of each access to global or shared memory. A site is a line of the source. */      \
    void (*access)(unsigned site, const void* address, unsigned bytes);                                      \
    unsigned warpSize;                                                                                       \
  };)
// clang-format on

namespace warpweld::gpu::emulator {

#define WARPWELD_CODE(...) __VA_ARGS__
WARPWELD_EMULATOR_ABI(WARPWELD_CODE)  // NOLINT(readability-identifier-naming)
#undef WARPWELD_CODE

#define WARPWELD_TEXT(...) #__VA_ARGS__
inline constexpr std::string_view abiSource = WARPWELD_EMULATOR_ABI(WARPWELD_TEXT);
#undef WARPWELD_TEXT

/// A kernel's `ww_entry` is exported as this prefix followed by the kernel's name.
inline constexpr std::string_view entryPrefix = "ww_entry_";
/// So is a pointer to the module's `ww_counter`, if the kernel tells it of all its accesses.
inline constexpr std::string_view counterPrefix = "ww_counter_";

}  // namespace warpweld::gpu::emulator
