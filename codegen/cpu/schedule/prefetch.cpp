#include "codegen/cpu/schedule/prefetch.hpp"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/linear.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;

bool isWorthPrefetching(const kernel::Buffer& memory) {
  const Extent size = memory.bounds.high - memory.bounds.low;
  return memory.kind != kernel::Buffer::Kind::Local &&
         (!size.isConstant() || size.fixed() * bitsOf(memory.type) / 8 >= tuning::minPrefetchedBytes);
}

/// The distance between the rows that a gather reads: its second smallest stride that differs by lane.
Extent rowStrideOf(Expr index) {
  std::map<int64_t, Extent> strides;
  for (const auto& [value, coefficient] : kernel::Linear(index).terms) {
    if (laneOf(value))
      strides[std::abs(coefficient.nominal())] = coefficient.nominal() < 0 ? -coefficient : coefficient;
  }
  return strides.size() < 2 ? 0 : std::next(strides.begin())->second;
}

/// How many elements past `index` to prefetch, or 0 for no prefetch.
Extent distanceFor(Expr index, const StripLoops& loops) {
  const Extent nextPlane = symbolicStrideOf(index, loops.plane).value_or(0);
  if (loops.plane.nominal() > tuning::fewPlanes && nextPlane != 0) return nextPlane;
  if (const std::optional<int64_t> stride = strideOf(index, loops.lane)) {
    return loops.row.isConstant() ? *stride * tuning::sampledPixelsAhead
                                  : symbolicStrideOf(index, loops.row).value_or(0);
  }
  return rowStrideOf(index) * tuning::sampledRowsAhead;
}

}  // namespace

Stores withPrefetches(const kernel::Kernel& kernel, Stores stores, const StripLoops& loops) {
  // The cache lines that already have a prefetch. Taps in one row share a line.
  std::set<std::pair<int, uint32_t>> done;
  auto prefetched = [&](Expr value, int buffer, Expr index) {
    if (!laneOf(index) || !isWorthPrefetching(kernel.buffers[buffer])) return value;
    const Extent distance = distanceFor(index, loops);
    if (distance == 0) return value;
    // One prefetch serves all the rows of a sample in one plane.
    const bool oneForAllRows = !strideOf(index, loops.lane) && loops.plane.nominal() <= tuning::fewPlanes;
    kernel::Linear line(index);
    line.constant = line.constant.nominal() /
                    (oneForAllRows ? std::max<int64_t>(distance.nominal(), 1) : tuning::floatsPerCacheLine);
    if (!done.emplace(buffer, line.build(index.context()).id()).second) return value;
    return prefetch(value, buffer, index + distance);
  };
  kernel::Substitution substitution;
  for (const Expr node : hotNodes(rootsOf(stores))) {
    if (node.op() != kernel::Op::Load) continue;
    const Expr load = substitution(node);
    substitution.set(node, prefetched(load, static_cast<int>(node.integer()), load.operand(0)));
  }
  stores = substituted(stores, std::move(substitution));
  for (kernel::Store& store : stores) store.value = prefetched(store.value, store.buffer, store.index);
  return stores;
}

Stores withRowsBelow(const kernel::Kernel& kernel, Stores stores) {
  // The taps of one sample, by their distance from the part of the index that they share.
  std::map<std::pair<int64_t, uint32_t>, std::map<int64_t, Expr>> samples;
  for (const Expr node : hotNodes(rootsOf(stores))) {
    if (node.op() != kernel::Op::Load || !laneOf(node) || !isWorthPrefetching(kernel.buffers[node.integer()]))
      continue;
    kernel::Linear shared(node.operand(0));
    const int64_t distance = std::exchange(shared.constant, 0).nominal();
    samples[{node.integer(), shared.build(node.context()).id()}][distance] = node;
  }
  kernel::Substitution substitution;
  for (const auto& taps : llvm::make_second_range(samples)) {
    if (taps.size() == 1) continue;
    const Expr first = taps.begin()->second;
    const Expr last = taps.rbegin()->second;
    const Expr below = last.operand(0) + (last.operand(0) - first.operand(0)) * tuning::sampledSpansAhead;
    substitution.set(last, prefetch(last, static_cast<int>(last.integer()),
                                    kernel::Substitution(laneOf(last), last.context().index(0))(below)));
  }
  return substituted(std::move(stores), std::move(substitution));
}

}  // namespace warpweld::cpu
