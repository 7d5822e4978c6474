#include "codegen/gpu/condition.hpp"

#include <numeric>

namespace warpweld::gpu {

int64_t Multiples::widthFor(const Extent& extent, int64_t widest) const {
  int64_t width = std::gcd(extent.content(), widest);
  for (const Extent& length : lengths) {
    if (const std::optional<Extent> times = exactQuotient(extent, length))
      width = std::lcm(width, std::gcd(times->content() * factor, widest));
  }
  return width;
}

std::vector<Condition> Condition::splitBy(const Multiples& wanted) const {
  if (wanted.lengths.empty()) return {*this};
  Extent rests;
  for (const Extent& length : wanted.lengths) rests += floorMod(length, wanted.factor);
  const Extent leavesRest = whetherAtLeast(rests, 1);
  return {{holds * (1 - leavesRest), wanted}, {holds * leavesRest, known}};
}

}  // namespace warpweld::gpu
