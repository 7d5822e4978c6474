#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/gpu/architecture.hpp"

namespace warpweld::gpu {

/// One launch's function, as text.
struct KernelSource {
  /// An identifier, which the back end makes unique.
  std::string name;
  /// How the work is shared out, in a few words.
  std::string schedule;
  /// The Kernel's buffer that each parameter is, and its type.
  std::vector<int> buffers;
  std::vector<std::string> parameterTypes;
  std::string body;
  std::array<uint32_t, 3> grid{1, 1, 1};
  int threads = 0;
  int64_t sharedBytes = 0;
  /// Tells NVIDIA's compiler that one block on a multiprocessor is enough. Else it may spill to fit more.
  bool takesAllRegisters = false;
};

/// Padded with zeros, so that the order of the names is that of the positions.
std::string parameterName(size_t position);

/// A program of these kernels and the helpers that they use. It includes nothing.
std::string programSource(std::span<const KernelSource* const> kernels, const Architecture& arch);

/// The same kernels for the host's C++ compiler, with the emulator's helpers and entry points.
std::string emulatedSource(std::span<const KernelSource* const> kernels, const Architecture& arch);

}  // namespace warpweld::gpu
