#pragma once

#include <memory>

#include "codegen/kernel/backend.hpp"

namespace warpweld::gpu {

std::unique_ptr<kernel::Backend> createBackend(const CompileOptions& options);

}  // namespace warpweld::gpu
