#pragma once

#include <filesystem>
#include <string_view>

namespace warpweld {

/// Writes a file as the library writes its own: a failure leaves the file as it was.
void saveBytes(const std::filesystem::path& path, std::string_view bytes);

}  // namespace warpweld
