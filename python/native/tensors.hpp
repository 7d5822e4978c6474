#pragma once

#include <nanobind/nanobind.h>

namespace warpweld::python {

/// Adds `Tensor`, which views NumPy's arrays, DLPack's capsules and plain addresses, and becomes an array.
void bindTensors(nanobind::module_& module);

}  // namespace warpweld::python
