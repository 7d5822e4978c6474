#pragma once

#include <warpweld/tensor.hpp>

struct DLManagedTensorVersioned;

namespace warpweld {

/// A view of host, CUDA or ROCm memory, with no copy. It takes `tensor` over, also when it throws.
Tensor fromDlpack(DLManagedTensorVersioned* tensor);

/// Shares the elements with no copy. The receiver calls the result's deleter.
DLManagedTensorVersioned* toDlpack(const Tensor& tensor);

}  // namespace warpweld
