// Checks the parts of runtime/platform/aarch64.cpp that running a `.ww` file does not reach.

#include <array>
#include <cfenv>
#include <cstdio>
#include <limits>

#include "runtime/base/float_mode.hpp"
#include "runtime/platform/processor.hpp"

using namespace warpweld;

namespace {

bool keepsSubnormals() {
  const volatile float least = std::numeric_limits<float>::min();
  const volatile float half = least / 2;
  return half != 0;
}

bool floatModeIsSetAndRestored() {
  constexpr uint64_t flushToZero = 1 << 24;
  std::fesetround(FE_UPWARD);
  platform::writeFloatMode(platform::readFloatMode() | flushToZero);
  {
    const DefaultFloatMode scope;
    if (std::fegetround() != FE_TONEAREST || !keepsSubnormals()) return false;
  }
  return std::fegetround() == FE_UPWARD && !keepsSubnormals();
}

void* mainStack = nullptr;
void* fiberStack = nullptr;
volatile double fiberSum = 0;

/// Both sides keep an integer and a double in registers across each switch.
bool stacksKeepTheirRegisters() {
  alignas(16) static std::array<std::byte, 1 << 16> stack;
  fiberStack = platform::prepareStack(stack.data() + stack.size(), [] {
    double sum = 0;
    for (int turn = 1;; ++turn) {
      fiberSum = sum += turn;
      platform::warpweldSwitchStacks(&fiberStack, mainStack);
    }
  });
  double total = 0;
  for (int turn = 0; turn < 100; ++turn) {
    platform::warpweldSwitchStacks(&mainStack, fiberStack);
    total += fiberSum;
  }
  return fiberSum == 100 * 101 / 2.0 && total == 100 * 101 * 102 / 6.0;
}

}  // namespace

int main() {
  if (!stacksKeepTheirRegisters()) {
    std::puts("switching stacks lost a register");
    return 1;
  }
  if (!floatModeIsSetAndRestored()) {
    std::puts("the floating-point mode was not set, or not restored");
    return 1;
  }
}
