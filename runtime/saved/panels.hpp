#pragma once

#include <warpweld/tensor.hpp>

/// The CPU's kernels read weights as [group][panel][row][column in the panel], with zeros after the last
/// column. A panel's width depends on the processor and on the inputs' shapes, so a file holds one such form
/// of a weight, and the others are cut from it.
namespace warpweld::saved {

/// Whether two dense tensors are in that form, and differ only in the count and width of their panels.
bool haveSameRows(const Tensor& a, const Tensor& b);

/// Fills `to` with the columns of `from`, which has the same rows.
void recut(const Tensor& from, const Tensor& to);

}  // namespace warpweld::saved
