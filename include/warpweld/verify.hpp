#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/model.hpp>
#include <warpweld/options.hpp>
#include <warpweld/program.hpp>

namespace warpweld {

struct InputOptions {
  /// Inputs that are used as they are.
  NamedTensors given;
  uint64_t seed = 0;
  /// Adds NaN, infinity and huge values.
  bool stress = false;
  /// Makes views that are permuted, have gaps or run backwards, rather than dense tensors.
  bool strided = false;
};

/// Returns the given inputs, and generates the others that have no default, to suit their use: a sampling
/// grid is a smooth flow with some ties, edges and far points, an index is in range, a mask has both values.
NamedTensors makeInputs(const Model& model, const CompileOptions& options = {},
                        const InputOptions& inputs = {});

struct VerifyOptions {
  /// Inputs that are not here are made up, and tried both dense and as strided views.
  NamedTensors inputs;
  /// What another framework gave for outputs, or for any other values, by ONNX name.
  NamedTensors expected;
  uint64_t seed = 0;
  /// Adds NaN, infinity and huge values to made-up inputs.
  bool stress = false;
  /// If either is set, elements must be within `atol + rtol * |expected|`, even if rounding explains more.
  std::optional<double> rtol;
  std::optional<double> atol;
  /// Also compares the reference with ONNX Runtime, from `onnxRuntimeLibrary` or wherever it is found.
  bool againstOnnxRuntime = false;
  std::filesystem::path onnxRuntimeLibrary;
  /// If set, a failing model is reduced to a minimal ONNX test folder here. The failure to keep is that of
  /// `checkCommand`, else of the target's check, else of the comparison with ONNX Runtime.
  std::filesystem::path reduceFolder;
  /// If set, receives the report as one HTML page that needs no other file.
  std::filesystem::path reportFile;
  /// With `reduceFolder`: a shell command that tries another engine on a candidate, and exits with a status
  /// other than 0 if that still fails. `$1` is the candidate's model.onnx, and `$2` its test folder. A
  /// command that uses neither gets `$1` as its last argument.
  std::string checkCommand;
  /// With a reduced precision: the relative error that the outputs may have. `PrecisionLoss::withinBudget`
  /// then names a few nodes that keep the error within it.
  std::optional<double> errorBudget;
};

/// The outcome of a comparison, from the best to the worst. Only `Mismatch` fails.
enum class Verdict {
  /// Every element is within the tolerance.
  Match,
  /// At most half are beyond the tolerance, all finite, through rounding that the model amplifies or that
  /// flips a comparison or an index.
  Rounding,
  /// ONNX Runtime gives another answer for some elements, each of them for a known reason.
  Known,
  /// One side is NaN or infinite and the other finite, in elements with no error bound, as when a sum
  /// overflows in only one order of addition. For a model's output, this is allowed only with `stress`.
  Unchecked,
  Mismatch,
};

/// The result of comparing two tensors element by element.
struct Comparison {
  std::string name;
  Verdict verdict = Verdict::Match;
  DataType type = DataType::F32;
  Shape shape;
  /// How many elements are beyond the tolerance.
  int64_t badElements = 0;
  /// How many elements have no finite error bound, as after a division by almost 0, and so are not checked.
  int64_t uncheckedElements = 0;
  double maxError = 0;
  /// The element whose error is largest for its tolerance.
  struct Element {
    Shape index;
    double actual = 0;
    double expected = 0;
    double tolerance = 0;
  } worst;
  /// Where the bad elements lie, such as "only at the borders". Empty if they show no pattern.
  std::string pattern;
  /// The compared tensors. Among kernels, only the first few that fail keep them.
  Tensor actual;
  Tensor expected;
  /// Of the bad elements, how many have NaN or infinity on one side and something else on the other.
  int64_t nonFiniteElements = 0;
  /// Of the bad elements, how many differ for one of the known reasons in `ExternalCheck::hints`.
  int64_t knownElements = 0;
  /// The root mean square of the error over that of `expected`, among the elements that are finite in both.
  double relativeError = 0;
  /// An element may be off by `absolute + relative * |expected|`, plus its entry of `each` if that is
  /// defined. NaN and infinity must be met exactly, unless that entry is infinite.
  struct Tolerance {
    double relative = 0;
    double absolute = 0;
    /// A tolerance for each element. Undefined whenever `actual` is.
    Tensor each;
  } tolerance;
};

/// The result of running one fused kernel alone, on operands that the reference computed.
struct KernelCheck {
  std::string name;
  /// The ONNX nodes that the kernel computes.
  std::vector<std::string> nodes;
  /// The kernels whose results this one reads, as positions in `VerifyReport::kernels`.
  std::vector<size_t> producers;
  Verdict verdict = Verdict::Match;
  std::vector<Comparison> results;
  /// What went wrong apart from values, such as a read outside its buffers.
  std::string failure;
  /// The kernel's source. Kept for the first few kernels that fail, and for all if there is a `reportFile`.
  std::string source;
};

/// The first stage of compiling or running at which the target differs from the reference.
struct Culprit {
  /// A pass's name, or "codegen", "plan" or "runtime". It is "precision" if a value overflows the precision
  /// that was asked for, and "tolerance" if every kernel is right but the outputs are too far off.
  std::string stage;
  /// A position in `VerifyReport::kernels`.
  std::optional<size_t> kernel;
  /// The ONNX nodes of that kernel.
  std::vector<std::string> nodes;
};

/// A comparison of the reference with values that Warpweld did not compute. A mismatch points to the model
/// file or the importer, not to a target.
struct ExternalCheck {
  /// The compared values, in the graph's order. `actual` is the reference's tensor.
  std::vector<Comparison> values;
  /// The first value that differs, and the node that computes it.
  std::string firstDifference;
  std::string node;
  /// Likely causes, or the reasons for known differences.
  std::vector<std::string> hints;

  bool passed() const;
};

/// The accuracy that `CompileOptions::precision` loses, compared with f32.
struct PrecisionLoss {
  /// The root mean square of the error over that of the f32 values, in the output where that is largest.
  double relativeError = 0;
  /// The first of `VerifyReport::kernels` whose conv or matmul reads a value that is too large for f16.
  std::optional<size_t> firstOverflow;

  /// A conv or matmul, and the relative error of the outputs if it alone is rounded.
  struct Layer {
    std::string node;
    double relativeError = 0;
  };
  /// The rounded layers, the costliest first.
  std::vector<Layer> layers;

  /// A value for `CompileOptions::keepF32`, and the relative error that is left with it.
  struct Remedy {
    std::vector<std::string> keepF32;
    double relativeError = 0;
  };
  /// Set if there is an `errorBudget`.
  std::optional<Remedy> withinBudget;
};

/// A minimal failing model, written as an ONNX test folder.
struct Reduced {
  std::filesystem::path folder;
  std::vector<std::string> nodes;
  /// The shell command that repeats the failure.
  std::string command;
};

struct VerifyReport {
  /// Such as "cpu" or "cuda (emulated)".
  std::string target;
  /// The inputs on which the code for any shape was checked, as text. If it is wrong, the last are `inputs`.
  std::vector<std::string> anyShape;
  /// The dimensions that this code is not for, since it is compiled for each of their values, and why.
  std::vector<std::string> pinned;
  /// The inputs of the run that is reported.
  NamedTensors inputs;
  std::vector<KernelCheck> kernels;
  /// The whole model on the target, against the reference. Empty if a kernel crashed.
  std::vector<Comparison> outputs;
  /// Set if the target differs from the reference.
  std::optional<Culprit> culprit;
  std::optional<ExternalCheck> expected;
  std::optional<ExternalCheck> onnxRuntime;
  std::optional<Reduced> reduced;
  std::vector<std::string> warnings;
  /// Set if the precision is not f32.
  std::optional<PrecisionLoss> precisionLoss;
  /// With `checkCommand`: its exit status on the whole model, or 128 plus the signal that ended it.
  std::optional<int> checkStatus;
  /// With `reduceFolder`: why nothing was written, if nothing was.
  std::string notReduced;
  /// How many quantised elements lie so near a tie that the target took the other level. The reference takes
  /// those over before the outputs are compared.
  int64_t flippedTies = 0;

  /// Whether nothing has the verdict `Mismatch`, and `checkCommand` did not fail.
  bool passed() const;
  /// Whether each kernel, each pass, the plan and a whole run agree with the reference. The outputs can still
  /// be far from the reference's, if the model amplifies rounding.
  bool kernelsAreRight() const;
  /// Whether every element of every output is within the tolerance of the reference's.
  bool outputsAreClose() const;
  /// The checks made that do not share the importer with the target: any of "expected", "onnxruntime" and
  /// "check". With none, a fault in importing the model goes unseen.
  std::vector<std::string> independentChecks() const;
  std::string text() const;
  std::string json() const;
};

/// Checks each kernel, each pass and the whole model against the reference interpreter. A mismatch is
/// reported, not thrown. SIGSEGV and SIGBUS are caught during the call, to survive an out-of-bounds access.
VerifyReport verify(const Model& model, const CompileOptions& options = {}, const VerifyOptions& checks = {});

}  // namespace warpweld
