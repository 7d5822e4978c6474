#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <warpweld/tensor.hpp>

namespace warpweld {

enum class Target { Cpu, Cuda, Hip, Reference };

/// The format to which the operands of a conv or matmul are rounded. Sums stay in f32.
enum class Precision { F32, Tf32, F16, BF16 };

/// The progress of a compilation or a verification. `total` is 0 if it is not known.
struct Progress {
  std::string stage;
  size_t done = 0;
  size_t total = 0;
};

/// The values that a symbolic dimension may take, both ends included.
struct DimRange {
  int64_t low = 1;
  int64_t high = 1;
};

struct CompileOptions {
  Target target = Target::Cpu;
  /// The architecture, such as "x86-64-v3", "sm_90" or "gfx942". Empty means this machine's CPU or GPU.
  std::string arch;
  /// Runs the CUDA or HIP kernels and runtime on the host, with no GPU.
  bool emulate = false;
  /// 0 means every core that the process may use.
  int threads = 0;
  /// The shapes of inputs that have dynamic axes, by input name.
  std::map<std::string, Shape> shapes;
  /// The values of symbolic dimensions, by name.
  std::map<std::string, int64_t> dims;
  std::vector<std::string> disabledPasses;
  /// Whether compiled code is kept on disk for later processes.
  bool cache = true;
  /// If set, the folder to which the IR after each pass and each kernel's source are written.
  std::filesystem::path dumpFolder;
  std::function<void(const Progress&)> onProgress;
  /// Called once for each warning, including those from shapes that a later run compiles.
  std::function<void(const std::string&)> onWarning;
  /// Values inside the graph, by ONNX name, to return after the model's outputs.
  std::vector<std::string> extraOutputs;
  /// Whether threads spin for up to a millisecond after a kernel, to start the next one sooner.
  bool spin = true;
  /// Makes it an error to run a shape that neither `compile` nor `Program::prepare` has compiled.
  bool preparedOnly = false;
  /// The number of the GPU to run on.
  int device = 0;
  Precision precision = Precision::F32;
  /// The ONNX nodes that stay in f32 whatever the precision.
  std::vector<std::string> keepF32;
  /// The ranges of symbolic dimensions, by name. `compile` makes code for every size within them, which a
  /// saved program then holds.
  std::map<std::string, DimRange> dimRanges;
};

}  // namespace warpweld
