#include "driver/verify/report/html.hpp"

#include <algorithm>
#include <format>

#include "driver/verify/report/pictures.hpp"
#include "driver/verify/report/wording.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::verifier {
namespace {

/// How many tensors are drawn, and how much of a kernel's source is shown.
constexpr int mostPictures = 16;
constexpr size_t longestSource = 200'000;

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>warpweld verify</title><style>
:root { color-scheme: light dark; --line: #8885; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
.match { --c: #2e9e5b; } .rounding, .known, .unchecked, .warning { --c: #c98a00; } .mismatch { --c: #e0443e; }
.verdict { border-left: 4px solid var(--c); background: color-mix(in srgb, var(--c) 12%, transparent); padding: .5rem .8rem; }
.tag { color: var(--c); font-weight: 600; } .dim { opacity: .7; }
.pictures { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: .8rem; margin-bottom: 1rem; }
figure { margin: 0; } figcaption { font-size: .85rem; opacity: .7; }
img { width: 100%; max-height: 22rem; object-fit: contain; object-position: left; image-rendering: pixelated; }
.scale { display: flex; gap: 2px; font-size: .75rem; } .scale > div { flex: 1 1 auto; }
.scale img { display: block; height: .7rem; object-fit: fill; outline: 1px solid var(--line); }
.scale p { display: flex; justify-content: space-between; gap: .4rem; margin: 0 .15rem; white-space: nowrap; }
.graph { max-height: 28rem; overflow: auto; border: 1px solid var(--line); text-align: center; }
svg path { fill: none; stroke: #888; } svg rect { fill: color-mix(in srgb, var(--c) 18%, Canvas); stroke: var(--c); }
svg text { font-size: 12px; fill: CanvasText; text-anchor: middle; }
details { border-top: 1px solid var(--line); padding: .3rem 0; } details:has(:target) { outline: 2px solid var(--c); }
summary { cursor: pointer; } summary .dim { float: right; }
pre { max-height: 22rem; overflow: auto; background: #8881; padding: .6rem; font-size: 12px; }
</style></head><body>
)";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      safe += std::format("&#{};", static_cast<int>(c));
    } else {
      safe += c;
    }
  }
  return safe;
}

/// The kernels in rows, each below those that it reads from.
std::string drawGraph(std::span<const KernelCheck> kernels) {
  constexpr int width = 190;
  constexpr int height = 26;
  constexpr int columnStep = width + 16;
  constexpr int rowStep = height + 22;
  constexpr int margin = 50;
  std::vector<int> rows(kernels.size());
  std::vector<int> rowSizes(kernels.size() + 1);
  std::string edges;
  std::string boxes;
  std::vector<std::pair<int, int>> tops;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelCheck& kernel = kernels[i];
    for (const size_t producer : kernel.producers) rows[i] = std::max(rows[i], rows[producer] + 1);
    const auto [x, y] =
        tops.emplace_back(margin + width / 2 + rowSizes[rows[i]]++ * columnStep, 12 + rows[i] * rowStep);
    for (const size_t producer : kernel.producers) {
      const auto [fromX, fromY] = tops[producer];
      // An edge that skips rows bends around the boxes in them.
      const int bend = rows[i] > rows[producer] + 1 ? width * 9 / 10 : 0;
      edges += std::format(R"(<path d="M{} {}C{} {} {} {} {} {}"/>)", fromX, fromY + height, fromX - bend,
                           fromY + height + 11, x - bend, y - 11, x, y);
    }
    boxes += std::format(
        R"(<a href="#kernel-{}" class="{}"><title>{}</title><rect x="{}" y="{}" width="{}" height="{}" rx="4"/>)"
        R"(<text x="{}" y="{}">{} {}</text></a>)",
        i, nameOf(kernel.verdict), escaped(listed(kernel.nodes)), x - width / 2, y, width, height, x, y + 17,
        i, escaped(kernel.name.substr(0, 24)));
  }
  return std::format(R"(<div class="graph"><svg width="{}" height="{}">{}{}</svg></div>)",
                     2 * margin + std::ranges::max(rowSizes) * columnStep,
                     (std::ranges::max(rows) + 1) * rowStep, edges, boxes);
}

/// A picture, its colour scale and its caption.
std::string figure(const Picture& picture, std::string_view caption) {
  std::string scale;
  for (const ScalePart& part : picture.scale) {
    scale += std::format(R"(<div><img alt="" src="{}"><p><span>{}</span><span>{}</span></p></div>)",
                         part.address, escaped(part.from), escaped(part.to));
  }
  return std::format(
      R"(<figure><img alt="{1}" src="{0}"><div class="scale">{2}</div><figcaption>{1}</figcaption></figure>)",
      picture.address, caption, scale);
}

class Page {
 public:
  void addVerdict(std::string_view kind, std::string_view sentence) {
    html_ += std::format("<p class=\"verdict {}\">{}</p>\n", kind, escaped(sentence));
  }

  void addFinding(const Finding& finding) { addVerdict(nameOf(finding.verdict), finding.sentence); }

  void addHeading(std::string_view title) { html_ += std::format("<h2>{}</h2>\n", title); }

  void addCode(std::string_view code) {
    html_ += std::format("<pre>{}{}</pre>\n", escaped(code.substr(0, longestSource)),
                         code.size() > longestSource ? "\n..." : "");
  }

  /// `expected` and `actual` name the two sides.
  void addValues(std::span<const Comparison> values, std::string_view expected, std::string_view actual) {
    for (const Comparison& value : values) {
      html_ += std::format(
          R"(<p><span class="tag {0}">{0}</span> <b>{1}</b> <span class="dim">{2}</span> {3}</p>)",
          nameOf(value.verdict), escaped(value.name), warpweld::describe(value.type, value.shape),
          escaped(describe(value)));
      if (value.verdict == Verdict::Mismatch ? wrongDrawn_ < mostPictures : rightDrawn_ < mostPictures)
        addPictures(value, expected, actual);
    }
  }

  void addKernel(size_t position, const KernelCheck& kernel) {
    double error = 0;
    for (const Comparison& result : kernel.results) error = std::max(error, result.maxError);
    html_ += std::format(
        R"(<details class="{0}"{1}><summary id="kernel-{2}"><span class="tag">{0}</span> {2} <b>{3}</b>)"
        R"(<span class="dim">{4}, largest error {5:.3g}</span></summary><p>Nodes:)",
        nameOf(kernel.verdict), kernel.verdict == Verdict::Mismatch ? " open" : "", position,
        escaped(kernel.name), counted(kernel.nodes.size(), "node"), error);
    for (const std::string& node : kernel.nodes) html_ += " <code>" + escaped(node) + "</code>";
    html_ += "</p>\n";
    if (!kernel.failure.empty()) addFinding({Verdict::Mismatch, kernel.failure});
    addValues(kernel.results, "expected: the reference", "actual: the kernel");
    if (!kernel.source.empty()) addCode(kernel.source);
    html_ += "</details>\n";
  }

  void addExternalCheck(const std::optional<ExternalCheck>& external, std::string_view title,
                        std::string_view hintsAre) {
    if (!external) return;
    addHeading(title);
    for (const std::string& hint : external->hints)
      addFinding({Verdict::Known, std::format("{}: {}", hintsAre, hint)});
    addValues(external->values, "expected", "actual: the reference");
  }

  void addMarkup(std::string_view markup) { html_ += markup; }
  std::string finish() const { return html_ + "</body></html>\n"; }

 private:
  void addPictures(const Comparison& value, std::string_view expected, std::string_view actual) {
    const std::optional<Pictures> pictures = drawPictures(value);
    if (!pictures) return;
    ++(value.verdict == Verdict::Mismatch ? wrongDrawn_ : rightDrawn_);
    const std::string part = pictures->part.empty() ? "" : " (" + pictures->part + ")";
    html_ += "<div class=\"pictures\">" + figure(pictures->expected, std::string(expected) + part) +
             figure(pictures->actual, std::string(actual) + part) +
             figure(pictures->errors, "error, as a multiple of its tolerance") + "</div>\n";
  }

  std::string html_{head};
  int rightDrawn_ = 0;
  int wrongDrawn_ = 0;
};

}  // namespace

std::string toHtml(const VerifyReport& report) {
  Page page;
  page.addMarkup(std::format("<h1>warpweld verify: {}</h1>\n", report.passed() ? "passed" : "failed"));
  if (hasTarget(report)) page.addFinding(outputsFinding(report));
  if (report.flippedTies > 0) page.addFinding(tiesFinding(report.flippedTies));
  if (report.precisionLoss) {
    page.addFinding(precisionFinding(*report.precisionLoss));
    for (const std::string& line : precisionDetails(*report.precisionLoss))
      page.addFinding({Verdict::Match, line});
  }
  page.addFinding(kernelsFinding(report));
  if (report.expected) page.addFinding(externalFinding(*report.expected, "what you expected"));
  if (report.onnxRuntime) page.addFinding(externalFinding(*report.onnxRuntime, "ONNX Runtime"));
  if (report.checkStatus) page.addFinding(checkCommandFinding(*report.checkStatus));
  page.addFinding(independenceFinding(report));
  if (!report.notReduced.empty())
    page.addVerdict("warning", "Nothing was reduced: " + report.notReduced + ".");
  for (const std::string& warning : report.warnings) page.addVerdict("warning", "Warning: " + warning);
  if (report.reduced) {
    page.addHeading("Reduced to " + counted(report.reduced->nodes.size(), "node"));
    page.addCode(report.reduced->command);
  }
  if (!report.outputs.empty()) page.addHeading("Outputs");
  page.addValues(report.outputs, "expected: the reference", "actual: the target");
  page.addExternalCheck(report.expected, "Against what you expected", "Likely cause");
  page.addExternalCheck(report.onnxRuntime, "Against ONNX Runtime", "Known difference");
  if (!report.kernels.empty()) {
    page.addHeading("The fused graph");
    page.addMarkup(drawGraph(report.kernels));
    page.addHeading("Kernels");
  }
  for (size_t i = 0; i < report.kernels.size(); ++i) page.addKernel(i, report.kernels[i]);
  return page.finish();
}

}  // namespace warpweld::verifier
