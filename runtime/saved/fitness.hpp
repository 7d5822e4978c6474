#pragma once

#include <string>
#include <vector>

#include "runtime/plan/plan.hpp"

namespace warpweld::saved {

/// The processor, GPU and driver that saved code is to run on.
struct Machine {
  /// As from `hostCpuFeatures`.
  std::vector<std::string> cpuFeatures;
  /// Such as "sm_90". Empty for the CPU and the emulator.
  std::string gpu;
  int driverVersion = 0;
};

/// This machine, as far as it matters to `plan`. Throws if the plan's GPU or its driver is missing.
Machine machineFor(const Plan& plan, int device);

/// How well a plan suits a machine.
struct Fitness {
  /// Why the plan cannot run on the machine. Empty if it can.
  std::string obstacle;
  /// The driver has to compile the plan's PTX.
  bool needsPtx = false;
  /// Higher is better. 0 means that the plan cannot run.
  int rank = 0;
};

Fitness fitnessOf(const Plan& plan, const Machine& machine);

/// The plan with its PTX in place of its machine code. Instances that share an origin still share one.
std::shared_ptr<const Plan> withPtx(const Plan& plan);

}  // namespace warpweld::saved
