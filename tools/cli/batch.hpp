#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/model_file.hpp"

/// Finds the items of a `run` over folders, patterns or raw frames.
namespace warpweld::cli {

/// One set of inputs.
struct BatchItem {
  /// What `{}` stands for in an output's name: the file's name without its extension, or the frame's number.
  std::string stem;
  /// The item's file or frame, for messages.
  std::string label;
  /// The `-i` options for this item alone.
  std::vector<std::string> inputs;
  /// The picture that `-i -` stands for.
  std::optional<StoredTensor> frame;
  /// Why the item cannot be run, or an empty string.
  std::string problem;
};

/// Whether an `-i` is a folder, a pattern or `-`, or an `-o` is a folder, has `{}` or is `-`.
bool isBatch(const ModelFile& model, const Arguments& arguments);

/// Gives the items in order. Several folders or patterns are paired by their files' stems.
class BatchSource {
 public:
  BatchSource(const ModelFile& model, const Arguments& arguments);

  /// Nothing at the end. Throws if standard input fails, or ends within a frame.
  std::optional<BatchItem> next();

  bool readsFrames() const { return frameFormat_.has_value(); }
  /// Empty for frames.
  const std::vector<BatchItem>& items() const { return items_; }
  /// Every file that an item reads.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  std::optional<BatchItem> readFrame();

  std::vector<std::string> inputs_;
  std::optional<FrameFormat> frameFormat_;
  std::vector<BatchItem> items_;
  std::vector<std::filesystem::path> files_;
  size_t taken_ = 0;
};

/// The name that an `-o` option gives to each item's file: with `{}` in it, if the option is a folder.
std::filesystem::path outputPattern(const std::filesystem::path& given);

/// `pattern` with `stem` in the place of each `{}`.
std::filesystem::path outputPath(const std::filesystem::path& pattern, const std::string& stem);

}  // namespace warpweld::cli
