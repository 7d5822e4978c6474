#pragma once

#include <span>
#include <string_view>

namespace warpweld::gpu {

/// A device function that kernels may call. Within a table of these, each uses only the ones above it.
struct Helper {
  std::string_view name;
  std::string_view code;
};
using Helpers = std::span<const Helper>;

/// These come first in every dialect.
Helpers basicHelpers();
/// For real GPUs.
Helpers wideAccessHelpers();

Helpers cudaHelpers();
Helpers hipHelpers();
Helpers emulatedHelpers();

/// How the blocks of a split sum pass their parts, where plain accesses and a fence will do.
Helpers plainMeetingHelpers();
/// These come last in every dialect, since they use the dialect's own.
Helpers composedHelpers();

}  // namespace warpweld::gpu
