#include "codegen/gpu/condition.hpp"

#include <numeric>

namespace warpweld::gpu {

int64_t Multiple::widthFor(const Extent& extent, int64_t widest) const {
  const int64_t proved = std::gcd(extent.content(), widest);
  const std::optional<Extent> times = exactQuotient(extent, length);
  return times ? std::lcm(proved, std::gcd(times->content() * factor, widest)) : proved;
}

std::vector<Condition> Condition::splitBy(const Multiple& wanted) const {
  if (wanted.factor == 1) return {*this};
  const Extent leavesRest = whetherAtLeast(floorMod(wanted.length, wanted.factor), 1);
  return {{holds * (1 - leavesRest), wanted}, {holds * leavesRest, known}};
}

}  // namespace warpweld::gpu
