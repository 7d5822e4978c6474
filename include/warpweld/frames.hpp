#pragma once

// Pictures that are no files, such as the frames of a video.

#include <warpweld/tensor_file.hpp>

namespace warpweld {

/// A frame as if it had been read from the file `name`. `pixels` is uint8 or uint16 [height,width,channels].
StoredTensor storedFrame(const Tensor& pixels, const std::string& name);

/// The dense [height,width,channels] pixels that a PNG file of `tensor` would hold. All frames of a video
/// need one format, so the depth is never raised to fit the values, and floats are always clipped.
Tensor frameOf(const Tensor& tensor, const FileOptions& options = {});

}  // namespace warpweld
