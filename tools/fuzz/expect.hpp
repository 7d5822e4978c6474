#pragma once

#include <warpweld/error.hpp>

namespace warpweld::fuzz {

/// Runs `work`, and returns whether it accepted its input. Any failure but a refusal ends the process.
template <typename Work>
bool accepts(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported) throw;
    return false;
  }
}

}  // namespace warpweld::fuzz
