#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include <warpweld/warpweld.hpp>

#include "runtime/gpu/emulator/emulator.hpp"

namespace warpweld::gpu::testing {

inline constexpr std::array<Target, 2> gpuTargets{Target::Cuda, Target::Hip};

CompileOptions emulated(Target target, const std::string& arch = {});

/// The real GPU, if the command line chose one with `--hardware`, and else both emulated ones.
std::vector<CompileOptions> gpusUnderTest();

/// Seeded whole numbers from -3 to 3, whose sums of products are exact in any order and any precision.
Tensor smallNumbers(DataType type, const Shape& shape, unsigned seed = 1);
/// `dims` gives the extents of the symbolic dimensions.
NamedTensors smallInputs(const Model& model, const std::map<std::string, int64_t>& dims = {});

/// An initializer of such numbers in ONNX's text form, such as "float[2] w = {1,-3}".
std::string initializer(const std::string& type, const Shape& shape, const std::string& name);

std::vector<double> elementsOf(const Tensor& tensor);

/// Runs the model and compares its outputs with the reference's. Returns the launches' schedules, one a line.
/// With `--hardware`, a model for that GPU's vendor runs on the GPU, compiled for its own architecture.
std::string compareWithReference(const Model& model, const CompileOptions& options,
                                 const NamedTensors& inputs, double tolerance = 0);

/// The same for small numbers on both emulated targets, and requires that each used `schedule`.
void checkSchedule(const std::string& text, const std::string& schedule, double tolerance = 0);

/// The source of every kernel, in order, as `--dump` writes it.
std::vector<std::string> sourcesOf(const Model& model, CompileOptions options);

/// Sets the emulator up for as long as it lives.
class EmulatorSettings {
 public:
  explicit EmulatorSettings(const emulator::Settings& settings) { emulator::configure(settings); }
  ~EmulatorSettings() { emulator::configure({}); }
  EmulatorSettings(const EmulatorSettings&) = delete;
  EmulatorSettings& operator=(const EmulatorSettings&) = delete;
};

}  // namespace warpweld::gpu::testing
