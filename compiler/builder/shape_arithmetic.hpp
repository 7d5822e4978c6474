#pragma once

#include "compiler/builder/builder.hpp"

namespace warpweld::builder {

/// What `asExtents` does with an element that extents cannot express.
enum class Unknowns : uint8_t { GiveUp, Read };

/// The elements of a short tensor of integers or bools as extents, in row-major order, if the model computes
/// them from constants and symbolic extents in ways that extents can express. A bool is 0 or 1. The way may
/// lead through floats, as in `floor(float(width) * 0.5)`.
std::optional<Extents> asExtents(Value value, Unknowns unknowns = Unknowns::GiveUp);

}  // namespace warpweld::builder
