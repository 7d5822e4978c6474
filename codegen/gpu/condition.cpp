#include "codegen/gpu/condition.hpp"

#include <algorithm>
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
  auto isTooShort = [&](const Extent& length) { return floorDiv(length, wanted.factor) == 0; };
  if (wanted.lengths.empty() || std::ranges::any_of(wanted.lengths, isTooShort)) return {*this};
  Extent rests;
  for (const Extent& length : wanted.lengths) rests += floorMod(length, wanted.factor);
  const Extent leavesRest = whetherAtLeast(rests, 1);
  return {{holds * (1 - leavesRest), wanted}, {holds * leavesRest, known}};
}

}  // namespace warpweld::gpu
