#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/cli/arguments.hpp"

namespace warpweld::cli {

/// A model input, and the tensor from a file that is assigned to it.
struct AssignedInput {
  ValueInfo input;
  StoredTensor stored;
};

/// Decides which values of `--scale`, `--mean`, `--std` and `--bits` apply to each picture read or written.
///
/// An option with `NAME=` applies to that input or output alone. A scale, mean or std without a name applies
/// to the "photos": the pictures that are read as floats or, if there are none, as integers. It is undone on
/// outputs that resemble the photos in type and colour, and never on labels or masks.
class PictureOptions {
 public:
  explicit PictureOptions(const Arguments& arguments)
      : unnamed_(arguments.files), named_(arguments.filesByName) {}

  /// Loads every input, picture or not. Call this first: the outputs' options depend on the inputs.
  NamedTensors loadInputs(const std::vector<AssignedInput>& inputs);
  Tensor loadExpected(const StoredTensor& picture, const ValueInfo& output);
  /// Notes that the output will be written as a picture.
  void addOutput(const std::string& name) { pictureNames_.insert(name); }
  /// Throws if an option's `NAME=` is not a picture that is read or written.
  void checkNames() const;

  FileOptions forWriting(const TensorFile& file) const;

 private:
  struct InputPicture {
    DataType type;
    bool isColour;
    int bits;
    /// Whether a scale, mean or std without a name applies to this picture.
    bool isPhoto;
  };

  /// The options for the picture `name`: its own, with the unnamed ones as defaults. An unnamed scale, mean
  /// or std applies only if `isPhoto`.
  FileOptions merged(const std::string& name, bool isPhoto) const;
  /// Whether a mean or std with no name would reach the photo `name`.
  bool getsUnnamedMean(const std::string& name) const;
  bool isLikePhotos(DataType type, bool isColour) const;

  FileOptions unnamed_;
  std::map<std::string, FileOptions> named_;
  std::vector<InputPicture> inputs_;
  std::set<std::string> pictureNames_;
};

}  // namespace warpweld::cli
