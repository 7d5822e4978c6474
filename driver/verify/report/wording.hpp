#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <warpweld/verify.hpp>

/// The phrases that the text and HTML forms of a report share.
namespace warpweld::verifier {

using warpweld::nameOf;

/// As the command line spells it.
std::string_view nameOf(Target target);
/// As JSON spells it.
std::string_view nameOf(Verdict verdict);

/// Such as "1 node" or "2 nodes".
std::string counted(size_t count, std::string_view noun);
std::string listed(const Shape& numbers, std::string_view separator = ", ");

/// The first few names, quoted.
std::string listed(const std::vector<std::string>& names);

/// `word` as a shell reads it back, in quotes if it needs them.
std::string shellWord(const std::string& word);

int64_t elementsOf(const Comparison& comparison);

/// How many elements differ, where, and by how much.
std::string describe(const Comparison& comparison);

/// The figures of several comparisons together.
struct Totals {
  int64_t elements = 0;
  int64_t badElements = 0;
  int64_t nonFiniteElements = 0;
  int64_t knownElements = 0;
  /// These three are the worst among the comparisons.
  double maxError = 0;
  double relativeError = 0;
  Verdict verdict = Verdict::Match;
};
Totals totalsOf(std::span<const Comparison> values);

/// A sentence of the report, with the verdict that gives it its colour.
struct Finding {
  Verdict verdict;
  std::string sentence;
};

/// Whether a target other than the reference itself was checked.
bool hasTarget(const VerifyReport& report);

/// The target's outputs against the reference's: the error, and whether they are close.
Finding outputsFinding(const VerifyReport& report);
/// Whether each kernel is right, or else where the target first goes wrong.
Finding kernelsFinding(const VerifyReport& report);
/// The error that the reduced precision causes, compared with f32.
Finding precisionFinding(const PrecisionLoss& loss);
/// Lines on the costliest layers, and on the nodes to keep in f32.
std::vector<std::string> precisionDetails(const PrecisionLoss& loss);
Finding tiesFinding(int64_t flipped);
/// The reference against `source`, such as "ONNX Runtime".
Finding externalFinding(const ExternalCheck& external, std::string_view source);
Finding checkCommandFinding(int status);
/// Which checks were made that do not share the importer with the target.
Finding independenceFinding(const VerifyReport& report);

}  // namespace warpweld::verifier
