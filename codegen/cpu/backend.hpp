#pragma once

#include <memory>

#include "codegen/kernel/backend.hpp"

namespace warpweld::cpu {

std::unique_ptr<kernel::Backend> createBackend(const CompileOptions& options);

}  // namespace warpweld::cpu
