// Catch2's command line, with a choice of the targets that numeric tests run on.

#include <llvm/ADT/StringExtras.h>

#include <catch2/catch_session.hpp>
#include <iostream>

#include "test/support/aarch64.hpp"
#include "test/support/targets.hpp"

namespace warpweld::test {
namespace {

/// In the order of Target.
constexpr std::array<std::string_view, 4> targetNames = {"cpu", "cuda", "hip", "ref"};

std::vector<CompileOptions>& chosenTargets() {
  static std::vector<CompileOptions> targets;
  return targets;
}

std::vector<CompileOptions>& chosenForCases() {
  static std::vector<CompileOptions> targets;
  return targets;
}

bool chooseTargets(const std::string& names, bool hardware) {
  for (const llvm::StringRef name : llvm::split(names, ',')) {
    if (name == "aarch64") {
      chosenForCases().push_back({.arch = withDotProducts, .cache = false});
      continue;
    }
    const auto* found = std::ranges::find(targetNames, std::string_view(name));
    if (found == targetNames.end()) {
      std::cerr << "error: there is no target \"" << name.str() << "\"\n";
      return false;
    }
    const auto target = static_cast<Target>(found - targetNames.begin());
    const bool isGpu = target == Target::Cuda || target == Target::Hip;
    chosenTargets().push_back({.target = target, .emulate = isGpu && !hardware, .cache = false});
    chosenForCases().push_back(chosenTargets().back());
  }
  return true;
}

}  // namespace

const std::vector<CompileOptions>& allTargets() { return chosenTargets(); }

const std::vector<CompileOptions>& targetsOfCases() { return chosenForCases(); }

std::string describe(const CompileOptions& target) {
  if (target.target == Target::Cpu && !target.arch.empty()) return target.arch;
  return (target.emulate ? "emulated " : "") +
         std::string(targetNames.at(static_cast<size_t>(target.target)));
}

}  // namespace warpweld::test

int main(int argc, char** argv) {
  Catch::Session session;
  std::string targets = "ref,cpu,cuda,hip";
  bool hardware = false;
  session.cli(session.cli() |
              Catch::Clara::Opt(targets,
                                "ref,cpu,cuda,hip,aarch64")["--targets"]("the targets of the numeric tests") |
              Catch::Clara::Opt(hardware)["--hardware"]("run cuda and hip on a GPU, not emulated"));
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  return warpweld::test::chooseTargets(targets, hardware) ? session.run() : 2;
}
