#pragma once

#include <map>
#include <string>

#include "runtime/plan/plan_sizes.hpp"

/// The source of a reproducer's host program.
namespace warpweld::pipeline::dump {

struct HostProgram {
  /// "main.cu" or "main.hip".
  std::string fileName;
  std::string source;
  /// The weights and tables that it loads, by file name.
  std::map<std::string, Tensor> constants;
};

/// Generates a C++ program that makes the launches and copies of one run of a GPU's plan, with its loops
/// unrolled. `read` has the tensors of the run's reads, in order. The program includes the kernels' source
/// files from its parent folder. Gives nothing if the run is too long, takes too much memory, or lacks a
/// read.
std::optional<HostProgram> hostProgram(const Plan& plan, const PlanSizes& sizes, std::span<const Tensor> read,
                                       double tolerance);

/// The limit on a run's tensors: they are meant for a GPU, but the reference holds them in host memory.
inline constexpr int64_t mostBytes = int64_t{2} << 30;

/// The files in which the program expects the inputs and the right outputs.
std::string inputFile(size_t number);
std::string outputFile(size_t number);

/// The header "harness.h", which has the functions that every host program calls.
std::string harnessFor(Target target);

}  // namespace warpweld::pipeline::dump
