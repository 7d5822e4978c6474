#include "runtime/plan/pinned_sizes.hpp"

#include <deque>

namespace warpweld {

PinnedSizes pinnedWith(PinnedSizes pinned, size_t symbol, int64_t value) {
  pinned.erase(pinned.lower_bound(symbol), pinned.end());
  pinned[symbol] = value;
  return pinned;
}

void forEachFewPinnedSizes(const Plan& plan, const std::function<const Plan&(const PinnedSizes&)>& compile) {
  constexpr int mostPlans = 30;
  std::deque<PinnedSizes> pending;
  const auto addChoices = [&](const Plan& unfinished, const PinnedSizes& pinned) {
    const auto [symbol, range] = unfinished.stepwise->wanted.value();
    if (range.high - range.low > 1) return;
    for (int64_t value = range.low; value <= range.high; ++value)
      pending.push_back(pinnedWith(pinned, symbol, value));
  };
  if (isUnfinished(plan)) addChoices(plan, {});
  std::optional<Error> firstRefusal;
  bool anyWorks = false;
  for (int count = 0; count < mostPlans && !pending.empty(); ++count, pending.pop_front()) {
    try {
      const Plan& next = compile(pending.front());
      anyWorks = true;
      if (isUnfinished(next)) addChoices(next, pending.front());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported) throw;
      if (!firstRefusal) firstRefusal = error;
    }
  }
  if (firstRefusal && !anyWorks) throw Error(*firstRefusal);
}

}  // namespace warpweld
