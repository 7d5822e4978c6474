#pragma once

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

/// A Resize whose crop or scales come from the data. `ww.resize` has tables that follow from extents alone,
/// so this is a gather in which each element computes its own taps.
struct GatheredResize {
  ww::Interpolation mode = ww::Interpolation::Nearest;
  ww::Coordinates coordinates = ww::Coordinates::HalfPixel;
  ww::Rounding rounding = ww::Rounding::HalfDown;
  Shape axes;
  /// One for each of `axes`. Without them, `shape` is the result's.
  Value scales;
  Extents shape;
  /// The starts and then the ends of a crop along `axes`. Without it, a crop takes all.
  Value roi;
};

/// Resizes the node's first input, and takes the other attributes from the node.
Value resizeByGather(const Node& node, GatheredResize resize);

}  // namespace warpweld::importer
