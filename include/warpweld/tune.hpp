#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <warpweld/model.hpp>
#include <warpweld/options.hpp>
#include <warpweld/program.hpp>

namespace warpweld {

struct TuneOptions {
  /// Host tensors to time the model on. Inputs that are not here are made up.
  NamedTensors inputs;
  /// The time budget. Tuning ends sooner if it has tried every candidate.
  double seconds = 60;
};

/// A kernel for which tuning has found a faster schedule than the default.
struct TunedKernel {
  std::string name;
  /// The ONNX nodes of every launch of the kernel.
  std::vector<std::string> nodes;
  std::string defaultSchedule;
  std::string schedule;
  /// The time of all those launches in one run.
  double defaultSeconds = 0;
  double seconds = 0;
};

/// The result for one compilation of the model.
struct TunedCode {
  /// Whether this is the code for any shape, rather than that for the inputs' own shapes.
  bool anyShape = false;
  /// The time of all kernels in one run, with the default schedules, and that less what `kernels` save.
  double defaultSeconds = 0;
  double seconds = 0;
  /// How many other schedules were worth timing, and how many of them were timed.
  size_t candidates = 0;
  size_t timedCandidates = 0;
  /// The largest saving first. Choices from earlier tuning that still stand are among them.
  std::vector<TunedKernel> kernels;
};

struct TuneReport {
  enum class Ending { Finished, OutOfTime, Stopped };
  Ending ending = Ending::Finished;
  /// The inputs that were timed, as text.
  std::string inputs;
  /// One entry, or two if the model has dynamic axes. Code that was never timed has none.
  std::vector<TunedCode> code;
  /// Where the choices are kept.
  std::filesystem::path file;
  /// What went wrong, such as a candidate that failed or times that were too unsteady.
  std::vector<std::string> warnings;

  std::string json() const;
};

/// Times the candidate schedules of the model's kernels on this machine. A faster one is checked against the
/// reference, and kept if the whole model gains by it. Programs that are compiled afterwards, for the same
/// architecture and number of threads, use what is kept.
///
/// Each gain is saved as it is found. So a StopScope ends the call with a report, and not with an error.
/// Throws for an emulated GPU and for the reference, whose times would mean nothing.
TuneReport tune(const Model& model, const CompileOptions& options = {}, const TuneOptions& tuning = {});

/// Deletes the choices that `tune` would make or change for these arguments, and returns their number.
size_t forgetTuning(const Model& model, const CompileOptions& options = {}, const NamedTensors& inputs = {});

}  // namespace warpweld
