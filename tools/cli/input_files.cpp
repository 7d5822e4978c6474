#include "tools/cli/input_files.hpp"

#include <algorithm>
#include <format>

#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

namespace fs = std::filesystem;

bool isPresent(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string namesOf(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueInfo& value : values) names.push_back('"' + value.name + '"');
  return names.empty() ? "none" : abridged(names, 12);
}

/// Decides which stored tensor goes to which input.
class InputAssignment {
 public:
  explicit InputAssignment(const ModelFile& model) : inputs_(model.inputs()) {}

  void add(const std::string& name, const StoredTensor& tensor, const fs::path& file) {
    const auto input = std::ranges::find(inputs_, name, &ValueInfo::name);
    if (input == inputs_.end()) refuseUnknown(name, file);
    if (isTaken(*input)) {
      refuse(std::format(
          "{}: input \"{}\" is given twice\n  a .pb file or an array in a .npz file goes by its own "
          "name, unless it is given as NAME=FILE",
          file.string(), name));
    }
    assigned_.push_back({*input, tensor});
  }

  /// Adds a file that was given without `NAME=`. A tensor that has an input's name goes to that input.
  /// `finish` assigns a file's only numeric tensor, and NumPy's `arr_N`, in order. Others are unused.
  void add(const fs::path& file, const std::vector<StoredTensor>& tensors) {
    const auto numeric = std::ranges::count_if(tensors, &StoredTensor::isNumeric);
    if (tensors.empty()) refuse(file.string() + ": holds no arrays");
    for (const StoredTensor& tensor : tensors) {
      if (std::ranges::count(inputs_, tensor.name(), &ValueInfo::name) > 0) {
        add(tensor.name(), tensor, file);
      } else if (numeric == 0 ||
                 (tensor.isNumeric() && (numeric == 1 || tensor.name().starts_with("arr_")))) {
        inOrder_.emplace_back(file, tensor);
      } else {
        unused_.emplace_back(file, tensor);
      }
    }
  }

  /// Assigns the unnamed tensors, in order, to the inputs that are left, and returns all assignments.
  std::vector<AssignedInput> finish() {
    for (const auto& [file, tensor] : inOrder_) {
      const ValueInfo* input = nextInput();
      if (input == nullptr)
        refuse(std::format("{}: no input is left for this file; the model's inputs: {}", file.string(),
                           namesOf(inputs_)));
      assigned_.push_back({*input, tensor});
    }
    for (const auto& [file, tensor] : unused_) {
      // With an input still missing, the array's name may be a misspelling of that one's.
      const ValueInfo* missing = nextInput();
      if (tensor.isNumeric() && missing != nullptr && !missing->hasDefault)
        refuseUnknown(tensor.name(), file);
      tell("note", std::format("{}: its member \"{}\" is not used", file.string(), tensor.name()));
    }
    return assigned_;
  }

 private:
  bool isTaken(const ValueInfo& input) const {
    return std::ranges::any_of(assigned_,
                               [&](const AssignedInput& other) { return other.input.name == input.name; });
  }

  /// The first input that is left, or null. Those that need a value come before those with a default.
  const ValueInfo* nextInput() const {
    for (const bool hasDefault : {false, true}) {
      for (const ValueInfo& input : inputs_) {
        if (input.hasDefault == hasDefault && !isTaken(input)) return &input;
      }
    }
    return nullptr;
  }

  [[noreturn]] void refuseUnknown(const std::string& name, const fs::path& file) const {
    refuse(std::format("{}: the model has no input \"{}\"; its inputs: {}", file.string(), name,
                       namesOf(inputs_)));
  }

  const std::vector<ValueInfo>& inputs_;
  std::vector<AssignedInput> assigned_;
  std::vector<std::pair<fs::path, StoredTensor>> inOrder_;
  std::vector<std::pair<fs::path, StoredTensor>> unused_;
};

void checkAgainstOptions(const ModelFile& model, const NamedTensors& tensors, const CompileOptions& options) {
  for (const ValueInfo& input : model.inputs()) {
    const Tensor* tensor = tensors.find(input.name);
    if (tensor == nullptr) continue;
    const auto shape = options.shapes.find(input.name);
    if (shape != options.shapes.end() && shape->second != tensor->shape())
      refuse(std::format("input \"{}\" is {}, which is not the shape that --shape gives it", input.name,
                         tensor->describe()));
    for (size_t axis = 0; axis < input.shape.size() && input.shape.size() == tensor->rank(); ++axis) {
      const auto dim = options.dims.find(input.shape[axis].name);
      if (dim != options.dims.end() && dim->second != tensor->shape()[axis])
        refuse(std::format("input \"{}\" is {}, but --dim makes {} {}", input.name, tensor->describe(),
                           dim->first, dim->second));
    }
  }
}

}  // namespace

bool isFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

NamedFile splitName(const std::string& text, std::span<const ValueInfo> known) {
  std::optional<size_t> length;
  for (const ValueInfo& value : known) {
    if (text.starts_with(value.name + "=")) length = std::max(length.value_or(0), value.name.size());
  }
  const fs::path folder = fs::path(text).parent_path();
  const bool isPath = isPresent(text) || (folder.has_relative_path() && isFolder(folder));
  if (!length && !isPath && text.find('=') != std::string::npos) length = text.rfind('=');
  if (!length) return {.path = text};
  if (*length + 1 == text.size()) refuse(std::format("\"{}\" names no file", text));
  return {.name = text.substr(0, *length), .path = text.substr(*length + 1)};
}

std::vector<std::string> numberedFiles(const fs::path& dataSet, std::string_view role) {
  std::vector<std::string> files;
  for (;;) {
    const fs::path file = fs::absolute(dataSet / std::format("{}_{}.pb", role, files.size()));
    if (!isPresent(file)) return files;
    files.push_back(file.string());
  }
}

Arguments withTestData(Arguments arguments) {
  if (arguments.inputs.empty())
    arguments.inputs = numberedFiles(arguments.model / "test_data_set_0", "input");
  return arguments;
}

NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments, PictureOptions& pictures,
                        const std::optional<StoredTensor>& frame) {
  InputAssignment assignment(model);
  std::vector<fs::path> unnamed;
  for (const std::string& text : arguments.inputs) {
    const auto [name, path] = splitName(text, model.inputs());
    if (name) {
      assignment.add(*name, frame && path == "-" ? *frame : readTensor(path, *name), path);
    } else {
      unnamed.push_back(path);
    }
  }
  for (const fs::path& path : unnamed)
    assignment.add(path, frame && path == "-" ? std::vector{*frame} : readTensors(path));
  NamedTensors tensors = pictures.loadInputs(assignment.finish());
  checkAgainstOptions(model, tensors, arguments.compile);
  return tensors;
}

NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments) {
  PictureOptions pictures(arguments);
  NamedTensors tensors = loadInputs(model, arguments, pictures);
  pictures.checkNames();
  return tensors;
}

}  // namespace warpweld::cli
