#include <algorithm>
#include <cstring>
#include <format>

#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view dataSetPrefix = "test_data_set_";

/// A test folder's data sets, by their numbers.
std::vector<fs::path> dataSetsOf(const fs::path& model) {
  std::vector<fs::path> sets;
  if (!fs::is_directory(model)) return sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(model)) {
    if (entry.is_directory() && entry.path().filename().string().starts_with(dataSetPrefix))
      sets.push_back(entry);
  }
  std::ranges::sort(sets, {}, [](const fs::path& set) { return std::pair(set.native().size(), set); });
  return sets;
}

/// Each `--expect` file's tensor, with the name of its value. A `.pb` file goes by its own name if a value
/// has that, and other files without `NAME=` go in order to the outputs that are left.
std::vector<std::pair<std::string, StoredTensor>> readExpected(const Model& model,
                                                               const Arguments& arguments) {
  const std::vector<ValueInfo>& outputs = model.outputs();
  const std::vector<ComputedValue> values = computedValues(model);
  std::vector<std::pair<std::string, StoredTensor>> expected;
  std::vector<std::pair<fs::path, StoredTensor>> unnamed;
  for (const std::string& text : arguments.expected) {
    const auto [name, path] = splitName(text, outputs);
    const StoredTensor tensor = readTensor(path, name.value_or(""));
    if (name || std::ranges::count(outputs, tensor.name(), &ValueInfo::name) > 0 ||
        std::ranges::count(values, tensor.name(), &ComputedValue::name) > 0) {
      expected.emplace_back(name.value_or(tensor.name()), tensor);
    } else {
      unnamed.emplace_back(path, tensor);
    }
  }
  // A model may list one value as several outputs, and a folder then has a file for each.
  std::vector<ValueInfo> left = outputs;
  for (const auto& [name, tensor] : expected) {
    if (const auto taken = std::ranges::find(left, name, &ValueInfo::name); taken != left.end())
      left.erase(taken);
  }
  if (unnamed.size() > left.size())
    refuse(unnamed[left.size()].first.string() + ": the model has no output left for this file");
  for (size_t i = 0; i < unnamed.size(); ++i) expected.emplace_back(left[i].name, unnamed[i].second);
  return expected;
}

NamedTensors loadExpected(const Model& model, const Arguments& arguments, PictureOptions& pictures) {
  NamedTensors expected;
  for (const auto& [name, stored] : readExpected(model, arguments)) {
    // A picture takes its layout and scale from what the model declares.
    const auto output = std::ranges::find(model.outputs(), name, &ValueInfo::name);
    const bool isFitted = stored.pictureBits() > 0 && output != model.outputs().end();
    expected.add(name, isFitted ? pictures.loadExpected(stored, *output) : stored.load());
  }
  return expected;
}

Tensor withStrides(const std::string& name, const Tensor& tensor, const Shape& strides) {
  if (strides.size() != tensor.rank())
    refuse(std::format("--strides gives {} for input \"{}\", which is {}", counted(strides.size(), "number"),
                       name, tensor.describe()));
  if (tensor.size() == 0) return tensor;
  constexpr double mostElements = 0x1p36;
  double before = 0;
  double after = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    (strides[axis] < 0 ? before : after) +=
        std::abs(static_cast<double>(strides[axis])) * static_cast<double>(tensor.shape()[axis] - 1);
  if (before + after > mostElements)
    refuse(std::format("--strides spreads input \"{}\" over too much memory", name));
  Tensor view = Tensor::allocate(tensor.type(), {static_cast<int64_t>(before + after + 1)})
                    .strided(tensor.shape(), strides, static_cast<int64_t>(before));
  view.copyFrom(tensor);
  const Tensor wanted = tensor.dense();
  const Tensor got = view.dense();
  if (std::memcmp(wanted.rawData(), got.rawData(), tensor.size() * sizeOf(tensor.type())) != 0)
    refuse(std::format("--strides puts different elements of input \"{}\" in one place", name));
  return view;
}

VerifyOptions checksFor(const Model& model, const Arguments& arguments) {
  VerifyOptions checks = arguments.checks;
  PictureOptions pictures(arguments);
  for (const auto& [name, tensor] : loadInputs(ModelFile(model), arguments, pictures)) {
    const auto strides = arguments.strides.find(name);
    checks.inputs.add(
        name, strides == arguments.strides.end() ? tensor : withStrides(name, tensor, strides->second));
  }
  for (const auto& [name, strides] : arguments.strides) {
    if (checks.inputs.find(name) == nullptr)
      refuse(std::format("--strides names \"{}\", which is not among the given inputs", name));
  }
  checks.expected = loadExpected(model, arguments, pictures);
  pictures.checkNames();
  return checks;
}

/// One set of inputs to verify.
struct Round {
  std::string title;
  Arguments arguments;
};

/// One round for each data set of a test folder, and one on generated inputs for `--stress`. With `-i`, or
/// with no data sets, there is a single round.
std::vector<Round> roundsOf(const Arguments& arguments) {
  const std::vector<fs::path> sets =
      arguments.inputs.empty() ? dataSetsOf(arguments.model) : std::vector<fs::path>();
  if (sets.empty()) return {{.arguments = arguments}};
  std::vector<Round> rounds;
  for (const fs::path& set : sets) {
    Arguments stored = arguments;
    stored.checks.stress = false;
    stored.inputs = numberedFiles(set, "input");
    stored.expected = numberedFiles(set, "output");
    if (rounds.empty())
      stored.expected.insert(stored.expected.end(), arguments.expected.begin(), arguments.expected.end());
    rounds.push_back({.title = set.filename().string(), .arguments = std::move(stored)});
  }
  if (arguments.checks.stress) {
    rounds.push_back({.title = "made-up inputs", .arguments = arguments});
    rounds.back().arguments.expected.clear();
    rounds.back().arguments.strides.clear();
  }
  return rounds;
}

/// Made-up inputs take the shapes of the stored ones, and the values of those that decide shapes.
void followStored(const Model& model, const NamedTensors& stored, CompileOptions& options,
                  VerifyOptions& checks) {
  for (const ValueInfo& input : model.inputs()) {
    const Tensor* tensor = stored.find(input.name);
    if (tensor == nullptr) continue;
    options.shapes[input.name] = tensor->shape();
    if (input.decidesShape) checks.inputs.add(input.name, *tensor);
  }
}

/// Throws unless the report's name ends in .html or .htm, so that `--report x.npy` cannot overwrite data.
void checkReportName(const std::filesystem::path& path) {
  if (path.empty() || path.extension() == ".html" || path.extension() == ".htm") return;
  throw Error(ErrorKind::InvalidInput,
              path.string() + ": cannot be written: the name of a report ends in .html");
}

}  // namespace

ExitStatus verifyCommand(const Arguments& arguments) {
  checkReportName(arguments.checks.reportFile);
  const Model model = loadModel(arguments);
  const std::vector<Round> rounds = roundsOf(arguments);
  VerifyReport report;
  for (const Round& round : rounds) {
    CompileOptions options = arguments.compile;
    // The nodes for one data set stay in f32 for the next, so that the last list serves them all.
    if (report.precisionLoss && report.precisionLoss->withinBudget)
      options.keepF32 = report.precisionLoss->withinBudget->keepF32;
    VerifyOptions checks = checksFor(model, round.arguments);
    if (checks.stress) followStored(model, report.inputs, options, checks);
    report = verify(model, options, checks);
    if (!arguments.json) {
      if (rounds.size() > 1) print(round.title + ":");
      std::string text = report.text();
      text.pop_back();
      print(text);
    }
    if (!report.passed()) break;
  }
  if (arguments.json) print(report.json());
  return report.passed() ? ExitStatus::Done : ExitStatus::Mismatch;
}

}  // namespace warpweld::cli
