#pragma once

#include <string_view>

namespace warpweld {

/// A model with random operators has an extra input of this name: an int64 of rank 0, from which all its
/// random numbers follow. If the caller leaves it out, the program passes a new one for each run, whose low
/// 32 bits count the runs and whose high bits are chosen when the program is made.
inline constexpr std::string_view seedInputName = "warpweld_seed";

}  // namespace warpweld
