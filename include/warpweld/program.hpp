#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <warpweld/model.hpp>
#include <warpweld/options.hpp>
#include <warpweld/tensor.hpp>

namespace warpweld {

/// The declared type and shape, such as "float32[batch,3,224,224]".
std::string describe(const ValueInfo& value);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Tensors in order, reachable by position or by name.
class NamedTensors {
 public:
  NamedTensors() = default;
  NamedTensors(std::initializer_list<NamedTensor> items) : items_(items) {}

  void add(std::string name, Tensor tensor) { items_.push_back({std::move(name), std::move(tensor)}); }

  /// Null if no tensor has that name.
  const Tensor* find(std::string_view name) const;
  /// Both throw if there is no such tensor.
  const Tensor& operator[](std::string_view name) const;
  const Tensor& operator[](size_t position) const;

  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<NamedTensor> items_;
};

/// Describes the buffer that one parameter of a kernel points to.
struct KernelParameter {
  /// The parameter's name in the kernel's source, such as "p0002".
  std::string name;
  /// The name of the ONNX value, or a description of what the compiler made, such as "packed weights".
  std::string value;
  DataType type = DataType::F32;
  Shape shape;
  Shape strides;
  bool isWritten = false;
};

/// What the GPU emulator counted in one launch. docs/gpu.md says how. A request is one load or store of a
/// warp.
struct GpuCounts {
  /// The bytes of global memory that the requests asked for, and those in the 32-byte sectors that they
  /// touched.
  int64_t askedBytes = 0;
  int64_t sectorBytes = 0;
  int64_t requests = 0;
  /// The most words of shared memory that one request needed from one bank at once. 1 is no conflict, and 0
  /// no request.
  int64_t worstConflict = 0;
  /// The barriers that the blocks passed, in all.
  int64_t barriers = 0;
};

/// Describes one kernel launch of a run.
struct KernelInfo {
  std::string name;
  /// The ONNX nodes that the kernel computes.
  std::vector<std::string> nodes;
  /// The bytes that the kernel reads and writes, and the floating-point operations that it does.
  int64_t bytes = 0;
  int64_t flops = 0;
  /// The kernel's median time. Only `Program::profile` sets it.
  double seconds = 0;
  /// The kernel's use of a GPU, as text: registers, shared memory and occupancy.
  std::string resources;
  /// Only `Program::profile` of an emulated program sets these, and not for a sort, scatter or non-max
  /// suppression.
  std::optional<GpuCounts> counts;
  /// How the kernel's loops are tiled and ordered. This and `parameters` are empty in a loaded program, and
  /// `parameters` is empty where the code is for any shape.
  std::string schedule;
  std::vector<KernelParameter> parameters;
  /// A GPU launch's blocks, and the threads of each. Zero on the CPU.
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
};

/// The shape and strides of one input, which the code was specialised on.
struct CompiledInput {
  std::string name;
  Shape shape;
  /// Empty if dense.
  Shape strides;
  /// The input's elements if they decide a shape, and otherwise undefined.
  Tensor value;
  /// Empty unless the code is for ranges of extents, which then run from `shape` to this.
  Shape largestShape;
};

/// A summary of the code that was compiled for one set of input shapes.
struct Compilation {
  /// The launches of one run, in order. The reference target has none.
  std::vector<KernelInfo> kernels;
  double seconds = 0;
  /// The processor or GPU that the code is for.
  std::string arch;
  /// The memory for one run's intermediate values, for the weights, and for the code.
  int64_t workspaceBytes = 0;
  int64_t weightBytes = 0;
  int64_t codeBytes = 0;
  std::vector<std::string> warnings;
  /// Why neighbouring operators were left in different kernels.
  std::vector<std::string> explanation;
  /// The inputs that the code was compiled for, except those that keep their default values.
  std::vector<CompiledInput> inputs;
  /// The symbolic dimensions that had to be compiled as constants, and why.
  std::vector<std::string> pinned;
};

/// A run that was enqueued on a GPU stream. Destroying this handle neither waits for the run nor stops it.
class PendingRun {
 public:
  explicit PendingRun(std::function<void()> wait) : wait_(std::move(wait)) {}

  /// Waits for the run, completes its host outputs, and throws if it failed.
  void wait() const { wait_(); }

 private:
  std::function<void()> wait_;
};

/// Options for loading a saved program.
struct LoadOptions {
  /// As in CompileOptions.
  int threads = 0;
  bool spin = true;
  int device = 0;
  /// If set, selects this architecture's code, rather than the best that this machine can run.
  std::string arch;
  /// Defers checking the processor or GPU until the first run, so that any machine can inspect the program.
  bool lazy = false;
};

/// A compiled model. Copies share it, and every method is safe to call from several threads.
///
/// Code is specialised on the inputs' shapes, on whether each is dense or channels last, and on the values of
/// inputs that decide shapes. A run with a new combination compiles first, and the most recently used code is
/// cached. An input with other strides is copied, unless it was prepared for. A program that was loaded
/// cannot compile, and refuses other shapes.
class Program {
 public:
  /// Loads a `.ww` file. The file holds machine code: trust it as you would a shared library. Throws if the
  /// file is damaged or too new, or has no code that this machine can run.
  static Program load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Like `load`, from the bytes of a `.ww` file, which are copied.
  static Program fromBytes(std::string_view bytes, const LoadOptions& options = {});

  /// Merges the code that `programs` have compiled so far into one program, which acts as if loaded with
  /// `lazy`. All must come from one Model and one target. They may differ in shapes and architectures.
  static Program combine(const std::vector<Program>& programs);

  /// Writes the code of `compilations()`, the weights and the metadata. A failure leaves the file as it was.
  /// Throws if nothing is compiled yet, and for the reference target.
  void save(const std::filesystem::path& path) const;
  std::string toBytes() const;

  Target target() const;
  bool isEmulated() const;
  const Metadata& metadata() const;
  /// Describes the compiled code: one entry for each combination of input shapes and architecture.
  std::vector<Compilation> compilations() const;

  const std::vector<ValueInfo>& inputs() const;
  /// The model's outputs, then `CompileOptions::extraOutputs`, whose types and shapes are not filled in.
  const std::vector<ValueInfo>& outputs() const;

  /// Runs the model and waits. The outputs are dense and own their memory.
  NamedTensors run(const NamedTensors& inputs) const;

  /// Runs the model into the caller's `outputs`, which may have any strides and may be only some of the
  /// model's outputs. They must not overlap each other or an input.
  void run(const NamedTensors& inputs, const NamedTensors& outputs) const;

  /// Starts a run on the GPU stream `stream`: a CUstream, a hipStream_t, or null for the default stream. Host
  /// inputs are read before the call returns; all other tensors must outlive the run. The call blocks only if
  /// four runs of the same code are in flight, or if the model has loops or sizes from the data.
  PendingRun enqueue(const NamedTensors& inputs, const NamedTensors& outputs, void* stream) const;

  /// Compiles ahead of time for the shapes and strides of `inputs`, and never evicts that code. Runs of other
  /// shapes are not blocked meanwhile.
  Compilation prepare(const NamedTensors& inputs) const;

  /// Like `prepare`, for dense inputs. An input not in `shapes` has the shape from the model and options.
  Compilation prepareShapes(const std::map<std::string, Shape>& shapes = {}) const;

  /// Runs the model `runs` times, into `outputs` as `run` does, and times each launch. On the CPU, a tensor
  /// that had to be copied for its layout adds an entry after the launches.
  std::vector<KernelInfo> profile(const NamedTensors& inputs, int runs = 10,
                                  const NamedTensors& outputs = {}) const;

  class Impl;
  explicit Program(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace warpweld
