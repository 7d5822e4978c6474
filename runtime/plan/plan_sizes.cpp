#include "runtime/plan/plan_sizes.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "runtime/base/memory.hpp"

namespace warpweld {
namespace {

constexpr int64_t longestResizedAxis = 1 << 24;

/// Whether `table` is as the kernel was told it would be. Its loads are in bounds only then.
bool keepsPromises(const ResizeTable& table, int64_t inputs, int64_t taps, double slope) {
  const auto [lowest, highest] = std::ranges::minmax(table.starts);
  if (table.taps != taps || lowest < -taps || highest > inputs) return false;
  if (slope == 0) return true;
  for (const size_t lanes : {8, 16}) {
    const int64_t most = promisedRise(static_cast<int64_t>(lanes) - 1, slope, taps);
    for (size_t o = 0; o < table.starts.size(); ++o) {
      if (table.starts[std::min(o + lanes, table.starts.size()) - 1] - table.starts[o] > most) return false;
    }
  }
  return std::ranges::is_sorted(table.starts);
}

}  // namespace

int64_t promisedRise(int64_t steps, double slope, int64_t taps) {
  return static_cast<int64_t>(std::ceil((steps < 8 ? 7 : 15) * slope)) + taps + 1;
}

Shape symbolValuesOf(const Plan& plan) {
  Shape values;
  for (const Port& port : plan.inputs) values.insert(values.end(), port.shape.begin(), port.shape.end());
  return values;
}

int64_t sizeAt(const Shape& values, PlanSizes::Slot slot, int64_t low, int64_t high) {
  if (values[slot] >= low && values[slot] <= high) return values[slot];
  throw Error(ErrorKind::InvalidInput,
              std::format("the program is damaged: it computes the size {}", values[slot]));
}

Shape valuesAt(const Shape& values, const PlanSizes::Slots& slots) {
  Shape chosen;
  chosen.reserve(slots.size());
  for (const PlanSizes::Slot slot : slots) chosen.push_back(values[slot]);
  return chosen;
}

KernelSizes sizesOf(const KernelEntry& kernel, const PlanSizes::Kernel& slots, const Shape& values) {
  if (!kernel.opaque) return {sizeAt(values, slots.tasks), sizeAt(values, slots.scratchBytes)};
  Shape sizes;
  for (const PlanSizes::Slot slot : slots.opaqueSizes) sizes.push_back(sizeAt(values, slot));
  OpaqueKernel opaque = *kernel.opaque;
  setSizes(opaque, sizes);
  return {tasksOf(opaque), scratchBytesOf(opaque), opaque};
}

std::pair<Tensor, Tensor> tablesOf(const PlanSizes::Resize& resize, const Shape& values) {
  const int64_t inputs = sizeAt(values, resize.inputs, 1, longestResizedAxis);
  const int64_t outputs = sizeAt(values, resize.outputs, 1, longestResizedAxis);
  const int64_t taps = sizeAt(values, resize.taps, 1, maxSymbolicElements / outputs);
  const ResizeTable table = resizeTable(resize.axis, inputs, outputs, taps);
  if (!keepsPromises(table, inputs, taps, resize.slope)) {
    throw Error(ErrorKind::Internal,
                std::format("the table that resizes {} to {} does not fit its kernel", inputs, outputs));
  }
  return {resize.starts ? table.startsTensor() : Tensor(),
          resize.weights ? table.weightsTensor(resize.weightType, outputs) : Tensor()};
}

void requireMemory(int64_t bytes, std::string_view subject) {
  // Reading the limit takes longer than many a run, and any process may use this much.
  constexpr int64_t surelyAllowed = 256 << 20;
  if (bytes <= surelyAllowed || bytes <= memoryLimit()) return;
  throw Error(ErrorKind::InvalidInput,
              std::format("{} a run needs {:.1f} GB of memory; this process may use {:.1f} GB", subject,
                          static_cast<double>(bytes) / 1e9, static_cast<double>(memoryLimit()) / 1e9));
}

}  // namespace warpweld
