#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/options.hpp>
#include <warpweld/tensor.hpp>

#include "runtime/plan/opaque_kernel.hpp"

namespace warpweld {

/// The kinds of memory that a kernel argument can point into. The arena holds a run's intermediate values.
/// `Scalars` is a constant that holds a kernel's extents as int64. A GPU passes its elements by value.
enum class Space : uint8_t { Input, Output, Constant, Arena, Status, Scalars };

/// A kernel argument: the address `offset` bytes into a plan's input, output or constant number `index`,
/// into the arena, or into the status words. An input's address is that of its element at index zero, which
/// with negative strides is not its lowest.
struct BufferRef {
  Space space = Space::Arena;
  uint32_t index = 0;
  int64_t offset = 0;
  /// How many bytes from that address belong to the buffer.
  int64_t bytes = 0;
};

/// An input or output of a plan. Kernels are compiled for exactly these strides. An extent that depends on
/// the data is -1, and such an output has no strides.
struct Port {
  std::string name;
  DataType type = DataType::F32;
  Shape shape;
  Shape strides;
};

/// The code of a CPU kernel. It does the tasks [begin, end); tasks are independent of each other.
/// `scratch` is the calling thread's own, aligned to 64 bytes.
using CpuKernel = void (*)(void* const* arguments, int64_t begin, int64_t end, void* scratch);

/// A unit of loadable code. On the CPU it is a position-independent image that needs no relocation, mapped
/// at a page boundary. On a GPU it is what the driver loads.
struct CodeModule {
  std::vector<std::byte> bytes;
  /// CUDA only: null-terminated PTX, which the driver can compile for a newer GPU.
  std::vector<std::byte> ptx;
};

/// A compiled kernel: where its code is, and how to launch it.
struct KernelEntry {
  std::string name;
  uint32_t module = 0;

  // CPU
  int64_t entryOffset = 0;
  int64_t tasks = 1;
  int64_t scratchBytes = 0;
  /// Set for a sort, scatter or non-max suppression, which on the CPU the runtime implements. `module` and
  /// `entryOffset` are then unused.
  std::optional<OpaqueKernel> opaque;

  // GPU
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  /// The schedule, registers, shared memory and occupancy, as text.
  std::string resources;
};

/// HIP takes fewer than 2^32 threads along one dimension of a grid, so a larger grid gets more rows.
inline constexpr int64_t widestGrid = int64_t{1} << 21;

/// The grid for a number of blocks, which may be 0. Its last row may have more than are wanted.
inline std::array<uint32_t, 3> gridOf(int64_t blocks) {
  return {static_cast<uint32_t>(blocks < widestGrid ? blocks : widestGrid),
          static_cast<uint32_t>((blocks + widestGrid - 1) / widestGrid), 1};
}

struct PlanSizes;

/// One step of a run.
struct Step {
  /// Only a stepwise plan has other steps than kernels. Its PlanSizes describe them.
  enum class Kind : uint8_t { Kernel, Read, Copy, Loop };

  uint32_t kernel = 0;
  std::vector<BufferRef> arguments;
  /// The ONNX nodes that the step computes.
  std::vector<std::string> nodes;
  /// The step's memory traffic and floating-point operations, from which a profile computes rates.
  int64_t bytes = 0;
  int64_t flops = 0;
  /// The error message of each check in the kernel, such as that an index is in range. A failed check writes
  /// its number, from 1, to the step's status word.
  std::vector<std::string> sites;
  Kind kind = Kind::Kernel;
};

/// A model compiled for one target and one set of input shapes and strides. Plain data, and immutable.
struct Plan {
  Target target = Target::Cpu;
  /// Such as "x86-64-v3" or "sm_90".
  std::string arch;
  /// The features that a processor needs to run the code, in the form of `hostCpuFeatures`.
  std::vector<std::string> cpuFeatures;
  /// Whether the modules are GPU kernels that were compiled for the host, to run in the emulator.
  bool emulated = false;
  /// The oldest GPU driver that loads the modules, as the driver numbers its versions.
  int oldestDriver = 0;
  /// The oldest GPU driver that compiles the modules' PTX.
  int oldestPtxDriver = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The weights and tables, all dense.
  std::vector<Tensor> constants;
  int64_t arenaBytes = 0;
  /// The size of the status words: an int32 for each step that has `sites`, zeroed when a run starts.
  int64_t statusBytes = 0;
  /// Empty if `origin` is set.
  std::vector<CodeModule> modules;
  std::vector<KernelEntry> kernels;
  std::vector<Step> steps;
  /// Set in an instance of a SymbolicPlan: the plan that holds the code for all its instances.
  std::shared_ptr<const Plan> origin;
  /// Set in a "stepwise" plan: one with a loop, or with sizes that depend on the data. A run computes each
  /// step's sizes from these and finds memory for it as it goes. The steps' own sizes only describe the plan,
  /// and an argument in the arena has the number of its allocation as its `index`.
  std::shared_ptr<const PlanSizes> stepwise;
};

inline const std::vector<CodeModule>& modulesOf(const Plan& plan) {
  return plan.origin ? plan.origin->modules : plan.modules;
}

}  // namespace warpweld
