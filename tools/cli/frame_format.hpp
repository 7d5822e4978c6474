#pragma once

#include <string>
#include <string_view>

#include <warpweld/tensor.hpp>

namespace warpweld::cli {

/// The size and the pixel format of raw video frames.
struct FrameFormat {
  /// [height, width, channels].
  Shape shape;
  DataType type = DataType::U8;

  /// Parses `WIDTHxHEIGHT[:FORMAT]`, with ffmpeg's name for the format.
  static FrameFormat parse(std::string_view text);
  /// Such as "640x360 rgb24".
  std::string describe() const;

  friend bool operator==(const FrameFormat&, const FrameFormat&) = default;
};

}  // namespace warpweld::cli
