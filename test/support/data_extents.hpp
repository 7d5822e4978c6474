#pragma once

#include <utility>

#include <warpweld/model.hpp>
#include <warpweld/program.hpp>

namespace warpweld::test {

/// A model and inputs that give the same outputs, with a size from the data for each dynamic axis of an
/// input. The axis gets a row of junk at each end, and a Compress with a mask among the inputs takes the two
/// away again.
std::pair<Model, NamedTensors> withDataExtents(const Model& original, const NamedTensors& inputs);

}  // namespace warpweld::test
