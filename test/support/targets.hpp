#pragma once

#include <string>
#include <vector>

#include <warpweld/options.hpp>

namespace warpweld::test {

/// ref, cpu, emulated cuda and emulated hip, unless the command line says `--targets` or `--hardware`.
const std::vector<CompileOptions>& allTargets();

/// Those, and AArch64 if `--targets` names it. Its code cannot run in this process, so only `runCase` and
/// `checkOn` take it.
const std::vector<CompileOptions>& targetsOfCases();

/// Such as "cpu" or "emulated cuda".
std::string describe(const CompileOptions& target);

}  // namespace warpweld::test
