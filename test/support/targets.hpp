#pragma once

#include <string>
#include <vector>

#include <warpweld/options.hpp>

namespace warpweld::test {

/// ref, cpu, emulated cuda and emulated hip, unless the command line says `--targets` or `--hardware`.
const std::vector<CompileOptions>& allTargets();

/// Such as "cpu" or "emulated cuda".
std::string describe(const CompileOptions& target);

}  // namespace warpweld::test
