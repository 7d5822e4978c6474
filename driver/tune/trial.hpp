#pragma once

#include <map>

#include "driver/compile/tuned_schedules.hpp"
#include "driver/verify/target_code.hpp"
#include "runtime/plan/executable.hpp"

namespace warpweld::tuner {

/// Callbacks through which tests inject faults, and make up times so as not to depend on real ones.
struct TuneHooks {
  std::function<void(ww::FusionOp, kernel::Kernel&)> afterLowering;
  /// Gives the seconds of one launch, from its description and the number of its Subject's input set.
  std::function<double(const KernelInfo&, size_t inputSet)> madeUpSeconds;
};

/// The code to tune: one compilation of a model.
struct Subject {
  Model model;
  CompileOptions options;
  /// Whether the code is for any shape.
  bool symbolic = false;
  /// The code is compiled for the first set of inputs, and timed on each set that it serves.
  std::vector<NamedTensors> inputSets;
  TuneHooks hooks;
};

/// Seconds by `scheduleKey`. Equal kernels add up, and steps that have no schedule are under "".
using KernelTimes = std::map<std::string, double>;

/// A Subject that is compiled with one choice of schedules, and loaded on its device.
class Trial {
 public:
  /// The equal kernels of one key.
  struct Kernel {
    std::string name;
    std::vector<std::string> nodes;
    /// The texts of the candidates, the default first, and that of the one in use.
    std::vector<std::string> candidates;
    std::string schedule;
  };

  /// `subject` must outlive the trial.
  Trial(const Subject& subject, const pipeline::TunedSchedules& choices);

  const std::map<std::string, Kernel>& kernels() const { return kernels_; }
  /// The key of a fusion's kernel, or "" if it has no schedule.
  std::string keyOf(const pipeline::CompiledFusion& fusion) const;
  /// The key of the first kernel whose chosen schedule made the compiler pin a symbol, or "" if none did.
  const std::string& pinnedBy() const { return pinnedBy_; }
  const verifier::ImportedModel& imported() const { return imported_; }
  const verifier::TargetCode& code() const { return code_; }

  size_t inputSets() const { return runs_.size(); }
  bool serves(size_t inputSet) const { return runs_.at(inputSet).executable != nullptr; }
  bool hasMadeUpTimes() const { return subject_.hooks.madeUpSeconds != nullptr; }
  /// Runs the model once.
  KernelTimes time(size_t inputSet);

 private:
  /// What it takes to run the code on one set of inputs.
  struct Run {
    std::shared_ptr<const Plan> plan;
    std::unique_ptr<Executable> executable;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;

    std::vector<double> stepSeconds();
  };

  /// What the back end offered for one fusion.
  struct Offer {
    std::string key;
    std::string name;
    std::vector<std::string> candidates;
  };

  pipeline::Hooks hooksFor(const pipeline::TunedSchedules& choices);

  const Subject& subject_;
  verifier::ImportedModel imported_;
  llvm::DenseMap<mlir::Operation*, Offer> offers_;
  /// The key of the kernel that is being compiled, unless it has the default schedule.
  std::string changed_;
  std::string pinnedBy_;
  verifier::TargetCode code_;
  std::map<std::string, Kernel> kernels_;
  std::vector<Run> runs_;
};

}  // namespace warpweld::tuner
