#include <algorithm>
#include <format>

#include "driver/verify/report/wording.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

using verifier::counted;
using verifier::listed;
using verifier::nameOf;

constexpr size_t kernelsShown = 3;
constexpr size_t valuesShown = 12;

class Lines {
 public:
  /// Names come from a file, so control characters in them must not reach a terminal.
  void add(std::string line) {
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    text_ += line + "\n";
  }

  /// Adds a line for each value, or only for those with the worst verdicts if there are many.
  void addValues(std::vector<Comparison> values, std::string_view noun) {
    if (values.size() > valuesShown) std::ranges::stable_sort(values, std::greater(), &Comparison::verdict);
    for (const Comparison& value : std::span(values).first(std::min(values.size(), valuesShown))) {
      add(std::format("  {} \"{}\" {}: {}: {}", noun, value.name, describe(value.type, value.shape),
                      nameOf(value.verdict), verifier::describe(value)));
    }
    if (values.size() > valuesShown) add(std::format("  and {} more", values.size() - valuesShown));
  }

  void addKernels(std::span<const KernelCheck> kernels) {
    size_t failed = 0;
    for (size_t i = 0; i < kernels.size(); ++i) {
      const KernelCheck& kernel = kernels[i];
      if (kernel.verdict != Verdict::Mismatch || ++failed > kernelsShown) continue;
      add(std::format("  kernel {} ({}), for {}: {}", i, kernel.name, counted(kernel.nodes.size(), "node"),
                      listed(kernel.nodes)));
      if (!kernel.failure.empty()) add("    " + kernel.failure);
      for (const Comparison& result : kernel.results) {
        if (result.verdict == Verdict::Mismatch)
          add(std::format("    {} {}: {}", result.name, describe(result.type, result.shape),
                          verifier::describe(result)));
      }
    }
    if (failed > kernelsShown) add(std::format("  and {} more of the kernels fail", failed - kernelsShown));
  }

  void addExternalCheck(const std::optional<ExternalCheck>& external, std::string_view source,
                        std::string_view hintsAre) {
    if (!external) return;
    add(verifier::externalFinding(*external, source).sentence);
    addValues(external->values, "value");
    for (const std::string& hint : external->hints) add(std::format("  {}: {}", hintsAre, hint));
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace

std::string VerifyReport::text() const {
  Lines lines;
  if (verifier::hasTarget(*this)) lines.add(verifier::outputsFinding(*this).sentence);
  lines.addValues(outputs, "output");
  if (flippedTies > 0) lines.add(verifier::tiesFinding(flippedTies).sentence);
  if (precisionLoss) {
    lines.add(verifier::precisionFinding(*precisionLoss).sentence);
    for (const std::string& line : verifier::precisionDetails(*precisionLoss)) lines.add(line);
  }
  lines.add(verifier::kernelsFinding(*this).sentence);
  lines.addKernels(kernels);
  if (!anyShape.empty()) {
    lines.add(kernelsAreRight()
                  ? std::format("The code for any shape is right at {}:", counted(anyShape.size(), "size"))
                  : "That is the code for any shape, at:");
    for (const std::string& shapes : std::span(anyShape).last(kernelsAreRight() ? anyShape.size() : 1))
      lines.add("  " + shapes);
    for (const std::string& note : pinned) lines.add("  but " + note);
  }
  for (const auto& [name, tensor] : inputs) {
    if (culprit && !tensor.isDense())
      lines.add(
          std::format("  input \"{}\" was a view with the strides [{}]", name, listed(tensor.strides())));
  }
  lines.addExternalCheck(expected, "what you expected", "likely cause");
  lines.addExternalCheck(onnxRuntime, "ONNX Runtime", "known difference");
  if (checkStatus) lines.add(verifier::checkCommandFinding(*checkStatus).sentence);
  lines.add(verifier::independenceFinding(*this).sentence);
  if (reduced) {
    lines.add(
        std::format("Reduced to {}: {}", counted(reduced->nodes.size(), "node"), listed(reduced->nodes)));
    lines.add("  " + reduced->command);
  }
  if (!notReduced.empty()) lines.add("Nothing was reduced: " + notReduced + ".");
  lines.add(passed() ? "Passed." : "Failed.");
  return lines.text();
}

}  // namespace warpweld
