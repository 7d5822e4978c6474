#pragma once

#include <llvm/ADT/StringRef.h>

namespace warpweld::ww {

/// On the ops of a kernel of small geometry, such as the inverse of a 3x3 matrix. Their values have a few
/// elements for each member of a batch, which is their first axis. One thread computes all of a member's
/// elements, each of them once.
inline constexpr llvm::StringLiteral unrolledAttribute = "ww.unrolled";
inline constexpr int64_t mostUnrolledElements = 16;

}  // namespace warpweld::ww
