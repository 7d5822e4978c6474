#include "driver/verify/report/wording.hpp"

#include <algorithm>
#include <format>

#include <llvm/ADT/StringExtras.h>
#include "runtime/tensor/shape.hpp"

namespace warpweld::verifier {
namespace {

std::string number(double value, DataType type) {
  return type == DataType::F64 || !isFloat(type) ? std::format("{}", value)
                                                 : std::format("{}", static_cast<float>(value));
}

std::string blame(const VerifyReport& report, const Culprit& culprit) {
  const std::string kernel =
      culprit.kernel ? std::format("kernel {} ({})", *culprit.kernel, report.kernels[*culprit.kernel].name)
                     : "";
  if (culprit.stage == "codegen") return std::format("code generation is wrong for {}", kernel);
  if (culprit.stage == "plan")
    return "the plan binds the wrong memory to " + (culprit.kernel ? kernel : "an output");
  if (culprit.stage == "runtime") return "the kernels are right one by one, but not in a whole run";
  if (culprit.stage == "precision") {
    return std::format(
        "a conv or matmul among the nodes {} reads values that overflow float16; exempt it with --keep-f32",
        listed(culprit.nodes));
  }
  return std::format("the pass {} is the first to change the result", culprit.stage);
}

/// Such as "12 of 400 elements are beyond the tolerance, 3 of them by NaN or infinity".
std::string describeBad(const Totals& totals) {
  std::string text = std::format("{} of {} {} beyond the tolerance", totals.badElements,
                                 counted(totals.elements, "element"), totals.badElements == 1 ? "is" : "are");
  if (totals.nonFiniteElements > 0)
    text += std::format(", {} of them by NaN or infinity", totals.nonFiniteElements);
  if (totals.knownElements > 0) text += std::format(", {} of them for a known reason", totals.knownElements);
  return text;
}

std::string describeError(const Totals& totals) {
  return std::format("largest error {:.3g}, relative error {:.2g}", totals.maxError, totals.relativeError);
}

/// Why bad elements with this verdict pass.
std::string_view whyAllowed(Verdict verdict) {
  if (verdict == Verdict::Rounding)
    return " That is rounding, which the model amplifies or which flips a choice.";
  if (verdict == Verdict::Unchecked)
    return " Those could not be checked: they follow from stress values that overflow in some orders of "
           "evaluation.";
  return "";
}

}  // namespace

std::string_view nameOf(Target target) {
  switch (target) {
    case Target::Cpu: return "cpu";
    case Target::Cuda: return "cuda";
    case Target::Hip: return "hip";
    case Target::Reference: break;
  }
  return "ref";
}

std::string_view nameOf(Verdict verdict) {
  switch (verdict) {
    case Verdict::Match: return "match";
    case Verdict::Rounding: return "rounding";
    case Verdict::Known: return "known";
    case Verdict::Unchecked: return "unchecked";
    case Verdict::Mismatch: break;
  }
  return "mismatch";
}

std::string counted(size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(const Shape& numbers, std::string_view separator) {
  std::string text;
  for (const int64_t number : numbers) text += std::format("{}{}", text.empty() ? "" : separator, number);
  return text;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t shown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i)
    text += std::format("{}\"{}\"", i > 0 ? ", " : "", names[i]);
  return names.size() > shown ? std::format("{} and {} more", text, names.size() - shown) : text;
}

int64_t elementsOf(const Comparison& comparison) { return elementCount(comparison.shape); }

std::string describe(const Comparison& comparison) {
  if (comparison.verdict == Verdict::Mismatch && comparison.maxError == 0) return comparison.pattern;
  if (comparison.badElements == 0) {
    const int64_t unchecked = comparison.uncheckedElements;
    return std::format("largest error {:.3g}{}", comparison.maxError,
                       unchecked > 0 ? ", with no bound for " + counted(unchecked, "element") : "");
  }
  const Comparison::Element& worst = comparison.worst;
  return std::format("{}{}{}; worst at [{}]: {}, expected {} within {:.2g}",
                     describeBad(totalsOf({&comparison, 1})), comparison.pattern.empty() ? "" : ", ",
                     comparison.pattern, listed(worst.index), number(worst.actual, comparison.type),
                     number(worst.expected, comparison.type), worst.tolerance);
}

Totals totalsOf(std::span<const Comparison> values) {
  Totals totals;
  for (const Comparison& value : values) {
    totals.elements += elementsOf(value);
    totals.badElements += value.badElements;
    totals.nonFiniteElements += value.nonFiniteElements;
    totals.knownElements += value.knownElements;
    totals.maxError = std::max(totals.maxError, value.maxError);
    totals.relativeError = std::max(totals.relativeError, value.relativeError);
    totals.verdict = std::max(totals.verdict, value.verdict);
  }
  return totals;
}

bool hasTarget(const VerifyReport& report) { return report.target != nameOf(Target::Reference); }

Finding outputsFinding(const VerifyReport& report) {
  if (report.outputs.empty())
    return {Verdict::Mismatch, std::format("End to end, {} gave no outputs to compare.", report.target)};
  const Totals totals = totalsOf(report.outputs);
  const std::string error =
      std::format("End to end, {} against the reference: {}.", report.target, describeError(totals));
  if (totals.verdict == Verdict::Match) return {totals.verdict, error + " The outputs are close."};
  return {totals.verdict, std::format("{} The outputs are not {}close: {}.{}", error,
                                      totals.verdict == Verdict::Mismatch ? "" : "all ", describeBad(totals),
                                      whyAllowed(totals.verdict))};
}

Finding kernelsFinding(const VerifyReport& report) {
  if (!hasTarget(report))
    return {Verdict::Unchecked, "The target is the reference itself, so no kernel was checked."};
  if (!report.kernelsAreRight()) {
    return {Verdict::Mismatch, std::format("The target {} differs from the reference: {}.", report.target,
                                           blame(report, *report.culprit))};
  }
  const auto unchecked = std::ranges::count(report.kernels, Verdict::Unchecked, &KernelCheck::verdict);
  std::string sentence =
      std::format("Each kernel is right{}: {}, the passes and the plan agree with the reference.",
                  unchecked > 0 ? " where it can be checked" : "", counted(report.kernels.size(), "kernel"));
  if (unchecked > 0) {
    sentence += std::format(
        " In {}, NaN or infinity meets a finite number where no bound holds, as after an overflow.",
        counted(unchecked, "kernel"));
  } else if (report.culprit && report.precisionLoss && report.precisionLoss->withinBudget) {
    sentence += " But no list of nodes in f32 meets the error budget.";
  } else if (report.culprit) {
    sentence += " So the model amplifies rounding on these inputs. --rtol and --atol set what you accept.";
  }
  return {unchecked > 0 ? Verdict::Unchecked : Verdict::Match, sentence};
}

Finding precisionFinding(const PrecisionLoss& loss) {
  return {loss.firstOverflow ? Verdict::Mismatch : Verdict::Match,
          std::format("Against f32, the reduced precision gives a relative error of {:.2g}, and {}.",
                      loss.relativeError,
                      loss.firstOverflow ? std::format("first overflows in kernel {}", *loss.firstOverflow)
                                         : "no overflow")};
}

std::vector<std::string> precisionDetails(const PrecisionLoss& loss) {
  constexpr size_t layersShown = 5;
  std::vector<std::string> lines;
  for (const auto& [node, error] : std::span(loss.layers).first(std::min(loss.layers.size(), layersShown)))
    lines.push_back(std::format("  node \"{}\" alone gives {:.2g}", node, error));
  if (loss.layers.size() > layersShown)
    lines.push_back(std::format("  and {} more give less", loss.layers.size() - layersShown));
  if (!loss.withinBudget) return lines;
  const auto& [nodes, error] = *loss.withinBudget;
  lines.push_back(std::format("With {} in f32, the relative error is {:.2g}{}", counted(nodes.size(), "node"),
                              error, nodes.empty() ? "." : ":"));
  if (!nodes.empty()) lines.emplace_back(" ");
  for (const std::string& node : nodes) lines.back() += " --keep-f32=" + shellWord(node);
  return lines;
}

std::string shellWord(const std::string& word) {
  const auto isPlain = [](char c) {
    return llvm::isAlnum(c) || std::string_view("+,-./=_").find(c) != std::string_view::npos;
  };
  if (!word.empty() && llvm::all_of(word, isPlain)) return word;
  return "'" + llvm::join(llvm::split(word, "'"), "'\\''") + "'";
}

Finding tiesFinding(int64_t flipped) {
  return {Verdict::Match,
          std::format("The target took the other level in {} on a tie, and the reference followed it there.",
                      counted(flipped, "quantised element"))};
}

Finding externalFinding(const ExternalCheck& external, std::string_view source) {
  const Totals totals = totalsOf(external.values);
  if (totals.verdict == Verdict::Match)
    return {totals.verdict, std::format("The file matches {}: {}.", source, describeError(totals))};
  std::string place;
  if (!external.firstDifference.empty()) place = std::format(", first at \"{}\"", external.firstDifference);
  if (!external.node.empty()) place += std::format(", which node \"{}\" computes", external.node);
  if (totals.verdict == Verdict::Mismatch)
    return {totals.verdict, std::format("The file differs from {}{}.", source, place)};
  return {totals.verdict, std::format("The file differs in part from {}{}: {}.{}", source, place,
                                      describeBad(totals), whyAllowed(totals.verdict))};
}

Finding checkCommandFinding(int status) {
  if (status == 0) return {Verdict::Match, "The check command passes on the whole model."};
  return {Verdict::Mismatch,
          std::format("The check command fails on the whole model, with status {}.", status)};
}

Finding independenceFinding(const VerifyReport& report) {
  std::string names;
  const auto add = [&](std::string_view name) {
    names += std::format("{}{}", names.empty() ? "" : "; ", name);
  };
  if (report.onnxRuntime) add("ONNX Runtime");
  if (report.checkStatus) add("the check command");
  if (report.expected) add("the expected values, if another engine computed them");
  if (!names.empty()) return {Verdict::Match, std::format("Independent of the importer: {}.", names)};
  return {
      Verdict::Unchecked,
      "Nothing independent of the importer took part, so a misread operator would go unseen. Add --against "
      "onnxruntime or --expect."};
}

}  // namespace warpweld::verifier
