#pragma once

#include <warpweld/tensor.hpp>

/// Exact conversions between f32 and narrower types, for weights.
namespace warpweld {

/// The elements of a tensor of f32, f16, bf16, int8, uint8 or int16, as dense f32.
Tensor asFloats(const Tensor& tensor);

/// The same into the dense f32 tensor `floats`, from a dense one.
void widen(const Tensor& narrow, const Tensor& floats);

/// The dense f32 tensor as f16 or bf16, if one of those holds all its elements exactly. Else undefined.
Tensor asExactHalves(const Tensor& floats);

}  // namespace warpweld
