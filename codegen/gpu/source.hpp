#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "codegen/gpu/architecture.hpp"
#include "runtime/extent/extent.hpp"

namespace warpweld::gpu {

/// The source of one `__global__` function, with the blocks and threads to launch it with.
struct KernelSource {
  /// An identifier, which the back end makes unique.
  std::string name;
  /// A few words on the schedule, for the comment above the function.
  std::string schedule;
  /// For each parameter, its position in `Kernel::buffers`.
  std::vector<int> buffers;
  /// The C++ types of the parameters that are pointers.
  std::vector<std::string> parameterTypes;
  /// The entries of the table of extents, which follows the pointers. 0 if the function takes none.
  size_t scalars = 0;
  std::string body;
  /// Where a symbolic number is 0, the function may still be launched with one block, which does nothing.
  Extent blocks = 1;
  int threads = 0;
  int64_t sharedBytes = 0;
  /// Whether the emulator can count every access: each is a call of a helper, or a subscript of a parameter
  /// or of one of `sharedArrays`.
  bool isCounted = false;
  std::set<std::string, std::less<>> sharedArrays;
  /// Tells NVIDIA's compiler that one block on a multiprocessor is enough. Else it may spill to fit more.
  bool takesAllRegisters = false;
};

/// A parameter's name, such as "p0003". The zeros make the names sort in the order of the positions.
std::string parameterName(size_t position);

/// One CUDA or HIP translation unit with these kernels and the helpers that they use. It has no #include.
std::string programSource(std::span<const KernelSource* const> kernels, const Architecture& arch);

/// The same kernels for the host's C++ compiler, with the emulator's helpers and entry points.
std::string emulatedSource(std::span<const KernelSource* const> kernels, const Architecture& arch);

}  // namespace warpweld::gpu
