#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpweld::gpu {

enum class Dialect : uint8_t { Cuda, Hip, Emulated };

/// Whether `identifier` occurs in `code` as a whole word.
bool mentions(std::string_view code, std::string_view identifier);

/// The definitions of the helpers that `code` uses. They are all that differs between the dialects.
std::string preludeFor(std::string_view code, Dialect dialect);

}  // namespace warpweld::gpu
