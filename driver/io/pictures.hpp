#pragma once

#include <warpweld/tensor_file.hpp>

#include "driver/io/codecs.hpp"

namespace warpweld::io {

/// Makes a decoded picture into a value for `input`. It is a view of the picture if no pixel has to change.
/// Throws where the values could mean two things, or would be lost.
Tensor tensorOfPicture(const Picture& picture, const ValueInfo& input, const FileOptions& options);

/// Converts a tensor that holds one picture into pixels. Overshoot in a float tensor is clipped. Labels and
/// values on another scale are never clipped: they get 16 bits, or are refused. A frame of a video keeps
/// its depth, and its floats are always clipped.
Tensor pictureOfTensor(const Tensor& tensor, const FileOptions& options, bool isFrame = false);

}  // namespace warpweld::io
